#ifndef VLA_WORKER_DRAW_CHART_H_
#define VLA_WORKER_DRAW_CHART_H_

#include <string>
#include <vector>

#include "worker/draw/canvas.h"

namespace vla {

// Line plots in a grid, each with axes of its own.
struct Chart {
  struct Series {
    std::string name;
    Color color;
  };
  struct Line {
    // A position in `series`.
    size_t series;
    // In the data's units. Those that are not finite are left out.
    std::vector<Point> points = {};
  };
  struct Panel {
    std::string title;
    std::vector<Line> lines = {};
  };

  std::string title;
  std::vector<Series> series;
  std::vector<Panel> panels = {};
};

absl::Status WriteChart(const Chart& chart, const fs::path& png);

}  // namespace vla

#endif  // VLA_WORKER_DRAW_CHART_H_

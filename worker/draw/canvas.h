#ifndef VLA_WORKER_DRAW_CANVAS_H_
#define VLA_WORKER_DRAW_CANVAS_H_

#include <cairo/cairo.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

// Each from 0 to 1.
struct Color {
  double red;
  double green;
  double blue;
};

// In pixels, from the top left corner.
struct Point {
  double x;
  double y;
};

// An antialiased picture to draw on. Not thread-safe.
class Canvas {
 public:
  Canvas(int height, int width, Color background);

  void FillPolygon(std::span<const Point> corners, Color color);
  void DrawLine(std::span<const Point> points, Color color, double thickness);
  // `anchor` is on the baseline: at the text's start if `align` is 0, and at
  // its end if that is 1. REQUIRES: `text` is valid UTF-8.
  void DrawText(const std::string& text, Point anchor, Color color,
                double align = 0);

  // Scales `rgb`, which is row by row with no gaps, into the rectangle.
  void DrawPicture(std::span<const uint8_t> rgb, int width, Point top_left,
                   Point size);

  // Row by row, with no gaps.
  std::vector<uint8_t> Rgb() const;
  absl::Status WritePng(const fs::path& path) const;

 private:
  void Trace(std::span<const Point> points, Color color);

  std::unique_ptr<cairo_t, decltype(&cairo_destroy)> context_;
};

}  // namespace vla

#endif  // VLA_WORKER_DRAW_CANVAS_H_

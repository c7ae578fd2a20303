#include "worker/draw/chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "common/base/text.h"

namespace vla {
namespace {

constexpr int kHeaderHeight = 52;
constexpr int kPanelHeight = 160;
constexpr int kPanelWidth = 440;
constexpr Color kInk = {0.15, 0.15, 0.15};
constexpr Color kFaint = {0.45, 0.45, 0.45};

struct Range {
  void Include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  // From 0 to 1. A constant goes into the middle.
  double Place(double value) const {
    return high > low ? (value - low) / (high - low) : 0.5;
  }

  double low = std::numeric_limits<double>::infinity();
  double high = -low;
};

void DrawPanel(const Chart& chart, Chart::Panel panel, Point corner,
               Canvas& canvas) {
  const double left = corner.x + 76;
  const double right = corner.x + kPanelWidth - 16;
  const double top = corner.y + 24;
  const double bottom = corner.y + kPanelHeight - 26;
  canvas.DrawText(panel.title, {left, top - 7}, kInk);
  canvas.FillPolygon(
      std::array<Point, 4>{
          {{left, top}, {right, top}, {right, bottom}, {left, bottom}}},
      {0.95, 0.95, 0.96});
  Range across;
  Range up;
  for (Chart::Line& line : panel.lines) {
    std::erase_if(line.points,
                  [](Point point) { return !std::isfinite(point.y); });
    for (const Point& point : line.points) {
      across.Include(point.x);
      up.Include(point.y);
    }
  }
  const auto place = [&](Point point) {
    return Point{std::lerp(left + 3, right - 3, across.Place(point.x)),
                 std::lerp(bottom - 5, top + 5, up.Place(point.y))};
  };
  for (const Point& end :
       {Point{across.low, up.low}, Point{across.high, up.high}}) {
    if (!std::isfinite(end.y)) return;
    canvas.DrawText(FormatNumber(end.y), {left - 5, place(end).y + 4}, kFaint,
                    1);
    canvas.DrawText(FormatNumber(end.x), {place(end).x, bottom + 15}, kFaint,
                    across.Place(end.x));
  }
  for (Chart::Line& line : panel.lines) {
    std::ranges::transform(line.points, line.points.begin(), place);
    canvas.DrawLine(line.points, chart.series[line.series].color, 1.6);
  }
}

}  // namespace

absl::Status WriteChart(const Chart& chart, const fs::path& png) {
  const auto panels = static_cast<int>(chart.panels.size());
  const int columns = std::clamp((panels + 3) / 4, 2, 4);
  const int rows = (panels + columns - 1) / columns;
  Canvas canvas(kHeaderHeight + rows * kPanelHeight, columns * kPanelWidth,
                {1, 1, 1});
  canvas.DrawText(chart.title, {16, 22}, kInk);
  double x = 16;
  for (const Chart::Series& series : chart.series) {
    canvas.DrawLine(std::array<Point, 2>{{{x, 38}, {x + 22, 38}}}, series.color,
                    2);
    canvas.DrawText(series.name, {x + 28, 42}, kInk);
    x += 120;
  }
  for (int i = 0; i < panels; ++i) {
    const int left = i % columns * kPanelWidth;
    const int top = kHeaderHeight + i / columns * kPanelHeight;
    DrawPanel(chart, chart.panels[i],
              {static_cast<double>(left), static_cast<double>(top)}, canvas);
  }
  return canvas.WritePng(png);
}

}  // namespace vla

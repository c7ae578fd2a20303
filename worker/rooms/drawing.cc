#include "worker/rooms/drawing.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/base/text.h"
#include "worker/rooms/boxes.h"
#include "worker/rooms/wording.h"
#include "worker/text/unicode.h"

namespace vla::rooms {
namespace {

constexpr Color kPaperColor = {1, 1, 1};
constexpr Color kInkColor = {0.15, 0.15, 0.15};
constexpr Color kFloorColor = {0.97, 0.95, 0.9};
constexpr Color kPresentColor = {0.82, 0.84, 0.87};
constexpr Color kPresentEdgeColor = {0.42, 0.45, 0.5};
constexpr Color kAddedColor = {1, 0.7, 0.35};
constexpr Color kAddedEdgeColor = {0.8, 0.35, 0};
constexpr Color kTruthColor = {0, 0.55, 0.3};

constexpr double kPictureMargin = 14;
constexpr size_t kCaptionLength = 56;

// From metres to pixels. It shows the room, and what is up to 1.5 m outside.
class FloorView {
 public:
  explicit FloorView(const RoomPicture& picture) {
    const Polygon floor = FloorOf(picture.example.scene);
    const auto [left, right] = std::ranges::minmax(floor, {}, &FloorPoint::x);
    const auto [back, front] = std::ranges::minmax(floor, {}, &FloorPoint::z);
    FloorPoint low = {left.x, back.z};
    FloorPoint high = {right.x, front.z};
    if (picture.added) {
      constexpr double kReach = 1.5;
      for (const FloorPoint& corner : BoxOf(*picture.added).footprint) {
        const double x =
            std::clamp(corner.x, left.x - kReach, right.x + kReach);
        const double z =
            std::clamp(corner.z, back.z - kReach, front.z + kReach);
        low = {std::min(low.x, x), std::min(low.z, z)};
        high = {std::max(high.x, x), std::max(high.z, z)};
      }
    }
    centre_ = {(low.x + high.x) / 2, (low.z + high.z) / 2};
    scale_ = (kRoomPictureWidth - 2 * kPictureMargin) /
             std::max({high.x - low.x, high.z - low.z, 1.0});
  }

  Point operator()(FloorPoint point) const {
    return {kRoomPictureWidth / 2.0 + scale_ * (point.x - centre_.x),
            kRoomPictureWidth / 2.0 + scale_ * (point.z - centre_.z)};
  }

  // It ends where it starts.
  std::vector<Point> Outline(std::span<const FloorPoint> polygon) const {
    std::vector<Point> points;
    for (const FloorPoint& corner : polygon) points.push_back((*this)(corner));
    points.push_back(points[0]);
    return points;
  }

 private:
  FloorPoint centre_ = {};
  double scale_ = 1;
};

void OutlineObject(const Object& object, const FloorView& view, Color color,
                   double thickness, Canvas& canvas) {
  const std::vector<Point> outline = view.Outline(BoxOf(object).footprint);
  canvas.DrawLine(outline, color, thickness);
  // The first edge is the front.
  const Point front = {(outline[0].x + outline[1].x) / 2,
                       (outline[0].y + outline[1].y) / 2};
  const double yaw = Yaw(object.rot);
  const Point tip = {front.x + 7 * std::sin(yaw), front.y + 7 * std::cos(yaw)};
  canvas.DrawLine(std::array{front, tip}, color, thickness);
}

std::string CutTo(size_t length, std::string_view bytes) {
  const std::u32string characters =
      text::FromUtf8(Printable(bytes.substr(0, 4 * length + 4)));
  std::u32string shown = characters.substr(0, length);
  if (characters.size() > length) shown.back() = U'…';
  // Cairo stops drawing for good at a noncharacter.
  std::ranges::replace_if(
      shown,
      [](char32_t c) {
        return (c & 0xFFFE) == 0xFFFE || (c >= 0xFDD0 && c <= 0xFDEF);
      },
      U'\uFFFD');
  return text::ToUtf8(shown);
}

// Leaves out a label that would run into an earlier one.
void LabelObjects(const Scene& scene, const FloorView& view, Canvas& canvas) {
  struct Label {
    Point centre;
    double half_width;
  };
  std::vector<Label> drawn;
  for (const Object& object : scene.objects) {
    const std::string kind = CutTo(14, KindOf(object.desc));
    const Label label = {view({object.pos[0], object.pos[2]}),
                         3.5 * static_cast<double>(kind.size())};
    const auto collides = [&](const Label& other) {
      return std::abs(other.centre.y - label.centre.y) < 12 &&
             std::abs(other.centre.x - label.centre.x) <
                 other.half_width + label.half_width;
    };
    if (std::ranges::any_of(drawn, collides)) continue;
    drawn.push_back(label);
    canvas.DrawText(kind, {label.centre.x, label.centre.y + 4},
                    kPresentEdgeColor, 0.5);
  }
}

}  // namespace

Canvas DrawRoom(const RoomPicture& picture) {
  Canvas canvas(kRoomPictureHeight, kRoomPictureWidth, kPaperColor);
  const FloorView view(picture);
  const Scene& scene = picture.example.scene;
  const std::vector<Point> walls = view.Outline(FloorOf(scene));
  canvas.FillPolygon(walls, kFloorColor);
  for (const Object& object : scene.objects)
    canvas.FillPolygon(view.Outline(BoxOf(object).footprint), kPresentColor);
  if (picture.added)
    canvas.FillPolygon(view.Outline(BoxOf(*picture.added).footprint),
                       kAddedColor);
  // Lines go over all fills, so that overlaps show.
  canvas.DrawLine(walls, kInkColor, 2.5);
  for (const Object& object : scene.objects)
    OutlineObject(object, view, kPresentEdgeColor, 1.2, canvas);
  if (picture.added)
    OutlineObject(*picture.added, view, kAddedEdgeColor, 3, canvas);
  if (picture.example.truth)
    OutlineObject(*picture.example.truth, view, kTruthColor, 1.8, canvas);
  LabelObjects(scene, view, canvas);

  constexpr double kRight = kRoomPictureWidth;
  constexpr double kBottom = kRoomPictureHeight;
  canvas.FillPolygon(
      std::array<Point, 4>{
          {{0, kRight}, {kRight, kRight}, {kRight, kBottom}, {0, kBottom}}},
      kPaperColor);
  canvas.DrawText(CutTo(kCaptionLength, picture.example.request),
                  {kPictureMargin, kRight + 12}, kInkColor);
  canvas.DrawText(CutTo(kCaptionLength, picture.note),
                  {kPictureMargin, kRight + 28}, kPresentEdgeColor);
  return canvas;
}

Canvas DrawRoomSheet(std::span<const RoomPicture> pictures) {
  const int count =
      static_cast<int>(std::min<size_t>(pictures.size(), kMaxRoomsOnSheet));
  const int columns =
      std::max(1, static_cast<int>(std::ceil(std::sqrt(count))));
  const int rows = std::max(1, (count + columns - 1) / columns);
  Canvas sheet(rows * kRoomPictureHeight, columns * kRoomPictureWidth,
               kPaperColor);
  for (int i = 0; i < count; ++i) {
    const int top = i / columns * kRoomPictureHeight;
    const int left = i % columns * kRoomPictureWidth;
    sheet.DrawPicture(DrawRoom(pictures[i]).Rgb(), kRoomPictureWidth,
                      {static_cast<double>(left), static_cast<double>(top)},
                      {kRoomPictureWidth, kRoomPictureHeight});
  }
  return sheet;
}

}  // namespace vla::rooms

#include "worker/rooms/boxes.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace vla::rooms {
namespace {

// Positive if `point` is on the inner side of an edge of a positive polygon.
double SideOf(FloorPoint from, FloorPoint to, FloorPoint point) {
  return (to.x - from.x) * (point.z - from.z) -
         (to.z - from.z) * (point.x - from.x);
}

// Sutherland and Hodgman's clipping. Where a concave polygon falls into pieces,
// the edges that join them enclose nothing.
double SharedArea(const Box& box, std::span<const FloorPoint> polygon) {
  if (SignedArea(box.footprint) <= 0) return 0;
  Polygon kept(polygon.begin(), polygon.end());
  for (size_t edge = 0; edge < 4; ++edge) {
    const FloorPoint from = box.footprint[edge];
    const FloorPoint to = box.footprint[(edge + 1) % 4];
    const Polygon before = std::exchange(kept, {});
    for (size_t i = 0; i < before.size(); ++i) {
      const FloorPoint a = before[i];
      const FloorPoint b = before[(i + 1) % before.size()];
      const double side_a = SideOf(from, to, a);
      const double side_b = SideOf(from, to, b);
      if (side_a >= 0) kept.push_back(a);
      if ((side_a >= 0) != (side_b >= 0)) {
        const double along = side_a / (side_a - side_b);
        kept.push_back({a.x + along * (b.x - a.x), a.z + along * (b.z - a.z)});
      }
    }
  }
  return std::abs(SignedArea(kept));
}

double SharedHeight(const Box& box, double bottom, double top) {
  return std::max(0.0, std::min(box.top, top) - std::max(box.bottom, bottom));
}

double WithoutNoise(double volume) { return volume < 1e-7 ? 0 : volume; }

// Of the box around a tilted one, along the axes that `yaw` gives.
Vec3 UprightSize(const Object& object, double yaw) {
  if (object.rot[0] == 0 && object.rot[2] == 0) return object.size;
  const auto [x, y, z] = RotationMatrix(object.rot);
  const double s = std::sin(yaw);
  const double c = std::cos(yaw);
  Vec3 size = {};
  for (int i = 0; i < 3; ++i) {
    size[0] += std::abs(c * x[i] - s * z[i]) * object.size[i];
    size[1] += std::abs(y[i]) * object.size[i];
    size[2] += std::abs(s * x[i] + c * z[i]) * object.size[i];
  }
  return size;
}

}  // namespace

Polygon FloorOf(const Scene& scene) {
  Polygon floor;
  for (const Vec3& corner : scene.bounds_bottom)
    floor.push_back({corner[0], corner[2]});
  return floor;
}

double SignedArea(std::span<const FloorPoint> polygon) {
  double twice = 0;
  for (size_t i = 2; i < polygon.size(); ++i)
    twice += SideOf(polygon[0], polygon[i - 1], polygon[i]);
  return twice / 2;
}

bool CrossesItself(std::span<const FloorPoint> polygon) {
  const size_t count = polygon.size();
  const auto straddles = [&](size_t edge, size_t other) {
    const FloorPoint from = polygon[edge];
    const FloorPoint to = polygon[(edge + 1) % count];
    const double a = SideOf(from, to, polygon[other]);
    const double b = SideOf(from, to, polygon[(other + 1) % count]);
    return std::min(a, b) < -1e-9 && std::max(a, b) > 1e-9;
  };
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (straddles(i, j) && straddles(j, i)) return true;
    }
  }
  return false;
}

Quaternion Normalized(const Quaternion& rot) {
  const auto [x, y, z, w] = rot;
  const double length = std::sqrt(x * x + y * y + z * z + w * w);
  if (length < 1e-8) return {0, 0, 0, 1};
  return {x / length, y / length, z / length, w / length};
}

std::array<Vec3, 3> RotationMatrix(const Quaternion& rot) {
  const auto [x, y, z, w] = Normalized(rot);
  return {
      {{1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)},
       {2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)},
       {2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)}}};
}

double Yaw(const Quaternion& rot) {
  const auto [x, y, z, w] = Normalized(rot);
  return std::atan2(2 * (w * y + x * z), 1 - 2 * (y * y + z * z));
}

double Volume(const Vec3& size) { return size[0] * size[1] * size[2]; }

Box BoxOf(const Object& object) {
  const double yaw = Yaw(object.rot);
  const double s = std::sin(yaw);
  const double c = std::cos(yaw);
  const Vec3 size = UprightSize(object, yaw);
  const auto corner = [&](double across, double forward) {
    const double x = across * size[0] / 2;
    const double z = forward * size[2] / 2;
    return FloorPoint{object.pos[0] + c * x + s * z,
                      object.pos[2] - s * x + c * z};
  };
  return {{corner(1, 1), corner(-1, 1), corner(-1, -1), corner(1, -1)},
          object.pos[1],
          object.pos[1] + size[1]};
}

double AreaOutside(const Box& box, std::span<const FloorPoint> floor) {
  return SignedArea(box.footprint) - SharedArea(box, floor);
}

double BoxOutside(const Box& box, const Scene& scene) {
  const double inside = SharedArea(box, FloorOf(scene)) *
                        SharedHeight(box, scene.floor_y(), scene.ceiling_y());
  return WithoutNoise(SignedArea(box.footprint) * (box.top - box.bottom) -
                      inside);
}

double BoxOverlap(const Box& a, const Box& b) {
  const double height = SharedHeight(a, b.bottom, b.top);
  return height == 0 ? 0 : WithoutNoise(SharedArea(a, b.footprint) * height);
}

}  // namespace vla::rooms

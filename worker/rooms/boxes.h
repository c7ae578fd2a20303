// Objects as upright boxes, and exact areas and volumes of those.
#ifndef VLA_WORKER_ROOMS_BOXES_H_
#define VLA_WORKER_ROOMS_BOXES_H_

#include <array>
#include <span>
#include <vector>

#include "worker/rooms/scene.h"

namespace vla::rooms {

struct FloorPoint {
  double x;
  double z;
};
using Polygon = std::vector<FloorPoint>;

Polygon FloorOf(const Scene& scene);
// Positive if it runs from +x towards +z.
double SignedArea(std::span<const FloorPoint> polygon);
// Whether two edges cross. Touching is not crossing.
bool CrossesItself(std::span<const FloorPoint> polygon);

// Of unit length.
Quaternion Normalized(const Quaternion& rot);
// Row by row.
std::array<Vec3, 3> RotationMatrix(const Quaternion& rot);
// The turn about y, in radians. A quarter turn takes +z to +x.
double Yaw(const Quaternion& rot);

double Volume(const Vec3& size);

struct Box {
  // With a positive SignedArea().
  std::array<FloorPoint, 4> footprint;
  double bottom;
  double top;
};
// Turned as its mesh is. A tilted object gets the upright box around it.
Box BoxOf(const Object& object);

// How much of the footprint is off `floor`, in square metres.
double AreaOutside(const Box& box, std::span<const FloorPoint> floor);

// In cubic metres. Less than 1e-7 is 0.
double BoxOutside(const Box& box, const Scene& scene);
double BoxOverlap(const Box& a, const Box& b);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_BOXES_H_

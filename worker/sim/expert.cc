#include "worker/sim/expert.h"

#include <algorithm>

namespace vla {
namespace {

// Near enough to grip, with room for a learner's errors. The pad is twice the
// block's size.
constexpr double kArrived = 0.025;
// The share of the remaining way that a step covers.
constexpr double kGain = 0.6;

}  // namespace

Tabletop::Action ExpertAction(const Tabletop& scene) {
  return ExpertAction(scene, scene.named());
}

Tabletop::Action ExpertAction(const Tabletop& scene, size_t block) {
  if (scene.succeeded()) return {0, 0, 1, 0};
  const bool carrying = scene.held() == block;
  Vec3 goal = carrying ? scene.pad() : scene.blocks()[block];
  const double distance = scene.gripper().DistanceTo(goal);
  // Down a funnel, so that the fingers pass over whatever is on the way.
  goal.z = std::clamp(1.5 * (distance - 2 * kArrived), 0.0, Tabletop::kCeiling);
  const double near = carrying ? 2 * kArrived : kArrived;
  const bool arrived = distance < near && scene.gripper().z < near;
  const bool grip = carrying ? !arrived : arrived && !scene.gripping();

  const Vec3 way = (goal - scene.gripper()) * (kGain / Tabletop::kStride);
  const double excess = std::max(1.0, std::hypot(way.x, way.y));
  return {static_cast<float>(way.x / excess),
          static_cast<float>(way.y / excess),
          static_cast<float>(std::clamp(way.z, -1.0, 1.0)), grip ? 1.0F : 0.0F};
}

}  // namespace vla

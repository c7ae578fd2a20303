#ifndef VLA_WORKER_SIM_TABLETOP_H_
#define VLA_WORKER_SIM_TABLETOP_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace vla {

// In metres from the table's middle. x is to the right, and z is up.
struct Vec3 {
  Vec3 operator+(Vec3 other) const {
    return {x + other.x, y + other.y, z + other.z};
  }
  Vec3 operator-(Vec3 other) const {
    return {x - other.x, y - other.y, z - other.z};
  }
  Vec3 operator*(double factor) const {
    return {x * factor, y * factor, z * factor};
  }
  double Dot(Vec3 other) const {
    return x * other.x + y * other.y + z * other.z;
  }
  // Seen from above.
  double DistanceTo(Vec3 other) const {
    return std::hypot(x - other.x, y - other.y);
  }

  double x = 0;
  double y = 0;
  double z = 0;
};

// A gripper, some blocks and a pad. The task is to put the block that the
// instruction names down on the pad. It is kinematic: nothing collides, and a
// block that is let go drops straight down. A copy is a snapshot.
class Tabletop {
 public:
  static constexpr int kFps = 10;
  static constexpr int kMaxBlocks = 3;
  static constexpr double kBlockSize = 0.09;
  static constexpr double kPadSize = 0.18;
  // The gripper stays within this of the middle, and below kCeiling.
  static constexpr double kReach = 0.36;
  static constexpr double kCeiling = 0.2;
  // Along each axis, in one step.
  static constexpr double kStride = 0.05;

  // The velocity along x, y and z, from -1 to 1, and whether to grip, above
  // 0.5.
  using Action = std::array<float, 4>;
  // The gripper's x, y and z, and the gap between its fingers.
  using State = std::array<float, 4>;

  // The seed places everything, and picks the block to name.
  Tabletop(int blocks, uint64_t seed);

  // Returns the reward: half for the first grasp of the named block, and half
  // for success. A number that is not finite counts as 0.
  double Step(const Action& action);

  // The next instruction of a chain. The pad moves to a free place, and another
  // block is named if there is one. All else stays where it is.
  void Continue(uint64_t seed);

  bool succeeded() const { return succeeded_; }
  std::string Instruction() const;
  State state() const;

  // Positions are of an object's base. The gripper's is that of a block in it.
  Vec3 gripper() const { return gripper_; }
  Vec3 pad() const { return pad_; }
  // Red, blue and yellow.
  const std::vector<Vec3>& blocks() const { return blocks_; }
  size_t named() const { return named_; }
  std::optional<size_t> held() const { return held_; }
  bool gripping() const { return gripping_; }
  double FingerGap() const;

 private:
  void Grasp();

  Vec3 gripper_;
  Vec3 pad_;
  std::vector<Vec3> blocks_;
  size_t named_;
  std::optional<size_t> held_;
  bool gripping_ = false;
  bool grasped_named_ = false;
  bool succeeded_ = false;
};

}  // namespace vla

#endif  // VLA_WORKER_SIM_TABLETOP_H_

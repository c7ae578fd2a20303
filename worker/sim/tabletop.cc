#include "worker/sim/tabletop.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/random.h"

namespace vla {
namespace {

constexpr std::array<const char*, Tabletop::kMaxBlocks> kColorNames = {
    "red", "blue", "yellow"};

// Things start within this of the middle, and at least kClearance apart.
constexpr double kSpread = 0.28;
constexpr double kClearance = 0.2;

double Move(double from, float velocity, double low, double high) {
  if (!std::isfinite(velocity)) return from;
  return std::clamp(
      from + Tabletop::kStride * std::clamp(velocity, -1.0F, 1.0F), low, high);
}

Vec3 Anywhere(RandomStream& random) {
  return {std::lerp(-kSpread, kSpread, random.Uniform()),
          std::lerp(-kSpread, kSpread, random.Uniform())};
}

bool IsCrowded(Vec3 place, const std::vector<Vec3>& things) {
  return std::ranges::any_of(
      things, [&](Vec3 other) { return place.DistanceTo(other) < kClearance; });
}

}  // namespace

Tabletop::Tabletop(int blocks, uint64_t seed) {
  RandomStream random(seed);
  // The last is the pad's.
  while (std::ssize(blocks_) <= blocks) {
    const Vec3 place = Anywhere(random);
    if (IsCrowded(place, blocks_)) blocks_.clear();
    blocks_.push_back(place);
  }
  pad_ = blocks_.back();
  blocks_.pop_back();
  gripper_ = Anywhere(random) + Vec3{0, 0, kCeiling};
  named_ = random.Next() % blocks_.size();
}

void Tabletop::Continue(uint64_t seed) {
  RandomStream random(seed);
  // Three blocks cannot crowd all four corners.
  do {
    pad_ = Anywhere(random);
  } while (IsCrowded(pad_, blocks_));
  if (blocks_.size() > 1)
    named_ =
        (named_ + 1 + random.Next() % (blocks_.size() - 1)) % blocks_.size();
  grasped_named_ = false;
  succeeded_ = false;
}

void Tabletop::Grasp() {
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (gripper_.DistanceTo(blocks_[i]) < kBlockSize / 2 &&
        gripper_.z < kBlockSize / 2)
      held_ = i;
  }
}

double Tabletop::Step(const Action& action) {
  gripper_ = {Move(gripper_.x, action[0], -kReach, kReach),
              Move(gripper_.y, action[1], -kReach, kReach),
              Move(gripper_.z, action[2], 0, kCeiling)};
  const bool was_gripping = std::exchange(gripping_, action[3] > 0.5);
  if (gripping_ && !was_gripping) Grasp();
  if (!held_) return 0;

  const size_t block = *held_;
  blocks_[block] = gripper_;
  if (gripping_)
    return block == named_ && !std::exchange(grasped_named_, true) ? 0.5 : 0;
  blocks_[block].z = 0;
  held_.reset();
  const Vec3 offset = blocks_[block] - pad_;
  const bool on_pad =
      std::max(std::abs(offset.x), std::abs(offset.y)) < kPadSize / 2;
  return block == named_ && on_pad && !std::exchange(succeeded_, true) ? 0.5
                                                                       : 0;
}

std::string Tabletop::Instruction() const {
  return absl::StrCat("put the ", kColorNames[named_], " block on the pad");
}

double Tabletop::FingerGap() const {
  if (!gripping_) return 2 * kBlockSize;
  return held_ ? kBlockSize : 0;
}

Tabletop::State Tabletop::state() const {
  return {static_cast<float>(gripper_.x), static_cast<float>(gripper_.y),
          static_cast<float>(gripper_.z), static_cast<float>(FingerGap())};
}

}  // namespace vla

#include "worker/models/gr1/gripper.h"

#include <cmath>
#include <optional>

#include "worker/models/needs.h"
#include "worker/models/normalizer.h"

namespace vla::gr1 {
namespace {

struct GripperElement {
  const v1::Feature::Vector* own;
  int index;
};

// The data set's element that is the model's last, if it was measured.
std::optional<GripperElement> FindGripper(const v1::DataProfile& data,
                                          int dataset, const char* vector) {
  const v1::Feature* own = FindFeature(data.datasets(dataset), vector);
  for (int i = 0; own && i < own->vector().statistics().min_size(); ++i) {
    if (SlotOf(own->vector(), i) ==
        FindFeature(data, vector)->vector().width() - 1)
      return GripperElement{&own->vector(), i};
  }
  return std::nullopt;
}

bool IsTwoValued(const v1::Feature::Statistics& all, int i) {
  const auto is_level = [](double x) { return x == 0 || std::abs(x) == 1; };
  // The variance reaches this bound only if every value is at one of the ends.
  const double bound = (all.mean(i) - all.min(i)) * (all.max(i) - all.mean(i));
  return is_level(all.min(i)) && is_level(all.max(i)) &&
         all.std(i) * all.std(i) >= bound * (1 - 1e-6) - 1e-12;
}

}  // namespace

bool HasBinaryGripper(const v1::DataProfile& data, const char* vector) {
  const v1::Feature* feature = FindFeature(data, vector);
  if (feature == nullptr || feature->vector().width() < 2) return false;
  bool any = false;
  for (int i = 0; i < data.datasets_size(); ++i) {
    const auto gripper = FindGripper(data, i, vector);
    if (gripper && !IsTwoValued(gripper->own->statistics(), gripper->index))
      return false;
    any |= gripper.has_value();
  }
  return any;
}

at::Tensor GripperLevels(const v1::DataProfile& data, const char* vector) {
  at::Tensor levels =
      at::tensor({-1.0F, 1.0F}).repeat({data.datasets_size(), 1});
  for (int i = 0; i < data.datasets_size(); ++i) {
    const auto gripper = FindGripper(data, i, vector);
    if (!gripper) continue;
    const auto [own, index] = *gripper;
    double low = own->statistics().min(index);
    double high = own->statistics().max(index);
    // One that never moved is taken for CALVIN's, or for one of 0 and 1.
    if (low == high) {
      low = -std::abs(low);
      high = high == 0 ? 1 : std::abs(high);
    }
    const Normalizer normalizer(*own);
    levels[i] = (at::tensor({low, high}) - normalizer.center()[index]) /
                normalizer.divisor()[index];
  }
  return levels;
}

}  // namespace vla::gr1

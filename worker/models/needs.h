// What a model family asks of a data set.
#ifndef VLA_WORKER_MODELS_NEEDS_H_
#define VLA_WORKER_MODELS_NEEDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "proto/checkpoint.pb.h"

namespace vla {

// LeRobot's names for the usual vectors.
inline constexpr char kAction[] = "action";
inline constexpr char kState[] = "observation.state";
inline constexpr char kEnvironmentState[] = "observation.environment_state";

// The rows of one feature that go into a sample.
struct Window {
  std::string feature;
  // From the sample's own row. Past either end of its episode the edge row is
  // repeated, and marked as padding.
  std::vector<int> offsets = {0};
  // For a vector, unless the job says otherwise.
  v1::Normalization::Mode normalization = v1::Normalization::IDENTITY;
};

using DataNeeds = std::vector<Window>;

// The key of a window's padding mask in a batch.
inline std::string PaddingKey(std::string_view feature) {
  return std::string(feature) + "_is_pad";
}

// Null if there is none of that name.
inline const v1::Feature* FindFeature(const v1::DataProfile& data,
                                      std::string_view name) {
  for (const v1::Feature& feature : data.features()) {
    if (feature.name() == name) return &feature;
  }
  return nullptr;
}

}  // namespace vla

#endif  // VLA_WORKER_MODELS_NEEDS_H_

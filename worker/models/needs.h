// What a model family asks of a data set.
#ifndef VLA_WORKER_MODELS_NEEDS_H_
#define VLA_WORKER_MODELS_NEEDS_H_

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/checkpoint.pb.h"

namespace vla {

// LeRobot's names for the usual vectors.
inline constexpr char kAction[] = "action";
inline constexpr char kState[] = "observation.state";
inline constexpr char kEnvironmentState[] = "observation.environment_state";
// The instruction, a text.
inline constexpr char kTask[] = "task";

// An offset that stands for the episode's last row, which is no padding.
inline constexpr int kLastRow = std::numeric_limits<int>::max();

// The rows of one feature that go into a sample.
struct Window {
  std::string feature;
  // From the sample's own row. Past either end of its episode the edge row is
  // repeated, and marked as padding. A text has only 0. For a model with a
  // history, see Execution::history.
  std::vector<int> offsets = {0};
  // For a vector, unless the job says otherwise.
  v1::Normalization::Mode normalization = v1::Normalization::IDENTITY;
  // Holds normalised values within [-1, 1].
  bool clip = false;
  // Makes the vector a v1::Feature::Target.
  bool target = false;
  // For a camera, if Family::SizesPictures(): its `resized` and its `view`.
  v1::Feature::Camera camera = {};
};

struct DataNeeds {
  std::vector<Window> windows;
  // The family can also learn from data sets of conversations.
  bool takes_conversations = false;
  // Unless the job says otherwise, CALVIN's vectors are not normalised.
  bool takes_calvin_as_it_is = false;
  // An episode has a sample at its start, and then this often, or if 0 at every
  // row.
  double seconds_between_samples = 0;
  // A sample's text is all of its episode's instructions, joined by "; ".
  // Episodes with none are left out, unless no episode has any.
  bool episodes_are_subtasks = false;
  // About what the family will not use, or cannot do with this job.
  std::vector<std::string> warnings = {};
};

// The key of a window's padding mask in a batch.
inline std::string PaddingKey(std::string_view feature) {
  return std::string(feature) + "_is_pad";
}

// The key of the mask of what a sample's data set lacks: [n, width] for a
// vector, and else [n].
inline std::string AbsentKey(std::string_view feature) {
  return std::string(feature) + "_is_absent";
}

// In a DataProfile or a DatasetProfile. Null if there is none of that name.
template <typename Profile>
const v1::Feature* FindFeature(const Profile& data, std::string_view name) {
  for (const v1::Feature& feature : data.features()) {
    if (feature.name() == name) return &feature;
  }
  return nullptr;
}

// The height and width at which a model sees one of its profile's cameras.
inline std::array<int64_t, 2> SeenSize(std::span<const int> image_size,
                                       const v1::Feature::Camera& camera) {
  if (!camera.resized().empty()) return {camera.resized(0), camera.resized(1)};
  if (!image_size.empty()) return {image_size[0], image_size[1]};
  return {camera.height(), camera.width()};
}

// Where an element of a data set's vector is in the model's.
inline int SlotOf(const v1::Feature::Vector& own, int element) {
  return own.slots().empty() ? element : own.slots(element);
}

}  // namespace vla

#endif  // VLA_WORKER_MODELS_NEEDS_H_

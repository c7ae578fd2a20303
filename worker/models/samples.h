// What a data set or a robot hands to a model.
#ifndef VLA_WORKER_MODELS_SAMPLES_H_
#define VLA_WORKER_MODELS_SAMPLES_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "worker/weights/safetensors.h"

namespace vla {

struct Turn {
  enum class Role : uint8_t { kSystem, kUser, kAssistant };
  // Text, or a picture: [height, width, 3], uint8, RGB.
  using Part = std::variant<std::string, at::Tensor>;

  Role role;
  std::vector<Part> parts;
};
using Conversation = std::vector<Turn>;

// Some samples, n in all, from any of a job's data sets.
struct Samples {
  // With T the length of a feature's window:
  //   a vector     [n, T, width], float, in its robot's units and the model's
  //                layout
  //   a target     [n, T, width], float; not among a robot's observations
  //   a camera     [n, T, height, width, 3], uint8, RGB, at `data.image_size`
  //   PaddingKey() [n, T], bool
  // What a sample's data set lacks is zero.
  TensorMap tensors;
  // For each sample, a position in the profile's data sets.
  std::vector<int64_t> datasets;
  // For each sample, if the family needs kTask. Empty where a data set has
  // none.
  std::vector<std::string> tasks = {};
  // For each sample, if any data set holds conversations. Empty for a robot's.
  std::vector<Conversation> conversations = {};
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_SAMPLES_H_

// What a data set or a robot hands to a model.
#ifndef VLA_WORKER_MODELS_SAMPLES_H_
#define VLA_WORKER_MODELS_SAMPLES_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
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

// What an answer is worth.
struct Grade {
  double reward = 0;
  // It is well formed, but missed the full reward.
  bool neutral = false;
  // Of two answers, the higher is the better.
  double preference = reward;
};
// Grades answers to one prompt, which may be any bytes. Thread-safe.
using Grader = std::function<absl::StatusOr<std::vector<Grade>>(
    std::span<const std::string> answers)>;

// A conversation that ends in a good answer, and the means to grade others.
struct Exercise {
  Conversation conversation;
  Grader grader;
};
// Makes an exercise that depends only on the seed, and that `fits`.
using ExerciseMaker = std::function<absl::StatusOr<Exercise>(
    uint64_t seed, absl::FunctionRef<bool(const Conversation&)> fits)>;

// Some samples, n in all, from any of a job's data sets.
struct Samples {
  // With T the length of a feature's window:
  //   a vector     [n, T, width], float, in its robot's units and the model's
  //                layout
  //   a target     [n, T, width], float; not among a robot's observations
  //   a camera     [n, T, height, width, 3], uint8, RGB, at its `resized`, or
  //                else at `data.image_size`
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
  // Likewise. One that is not null stands for many conversations, of which the
  // one above is only an example.
  std::vector<ExerciseMaker> makers = {};
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_SAMPLES_H_

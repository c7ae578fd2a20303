// The interface between the training loop and a model family.
#ifndef VLA_WORKER_MODELS_MODEL_H_
#define VLA_WORKER_MODELS_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "proto/checkpoint.pb.h"
#include "worker/models/needs.h"
#include "worker/nn/module.h"
#include "worker/weights/safetensors.h"

namespace vla {

// Tensors whose first dimension counts samples. As a data set gives them, with
// T the length of a window:
//   a vector     [n, T, width], float, in the robot's units
//   a camera     [n, T, height, width, 3], uint8, RGB, at `data.image_size`
//   PaddingKey() [n, T], bool
using Batch = TensorMap;

struct LossTerm {
  std::string name;
  double weight = 1;
};

// How a robot carries out what the model predicts.
struct Execution {
  // The first this many actions of a chunk, before the next prediction.
  int action_steps = 1;
  // If set, each action is the mean of all chunks that cover its time, the
  // i-th oldest with weight exp(-ensemble_coeff * i).
  std::optional<double> ensemble_coeff = {};
};

// The loss of an update is the sum over the terms of
//   weight * (sum over the whole batch) / (count over the whole batch),
// so it does not matter how the batch is cut into micro-batches.
class Model : public nn::Module {
 public:
  virtual std::vector<LossTerm> LossTerms() const = 0;

  // Turns a data set's samples into the model's input, on the CPU. Whatever is
  // random about sample i comes from `seeds[i]`. Thread-safe.
  virtual Batch Prepare(Batch samples,
                        std::span<const uint64_t> seeds) const = 0;

  // For each term, of a prepared batch on the CPU.
  virtual std::vector<double> LossCounts(const Batch& batch) const = 0;
  // For each term a scalar, of a prepared batch on the model's device.
  virtual std::vector<at::Tensor> LossSums(const Batch& batch) const = 0;

  // Actions in the robot's units, [n, horizon, width] on the CPU, for a
  // prepared batch that needs no recorded actions.
  virtual at::Tensor Predict(const Batch& batch) const = 0;
  virtual Execution execution() const = 0;

  // Parameters and buffers by name; not copies.
  TensorMap Tensors() const;
};

class Family {
 public:
  virtual ~Family() = default;

  // `offered` names the data set's features and gives their kinds.
  virtual absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const = 0;

  // `data` has the features that Needs() asked for. The weights are unfilled.
  virtual absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data) const = 0;

  // Writes the upstream project's format into an empty folder. Returns warnings
  // about what that project will not be able to do with it. If the weights
  // change their shapes on the way, it changes `manifest` to match.
  virtual absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, const Model& model,
      const fs::path& folder) const = 0;
};

// REQUIRES: the job is valid, so names a family.
const Family& FamilyOf(const v1::Job& job);

// Does not wait for the copies.
Batch ToDevice(const Batch& batch, at::Device device);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_MODEL_H_

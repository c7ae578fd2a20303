#ifndef VLA_WORKER_TRAIN_OPTIMIZER_H_
#define VLA_WORKER_TRAIN_OPTIMIZER_H_

#include <map>
#include <utility>
#include <vector>

#include "worker/train/flat_parameters.h"
#include "worker/weights/safetensors.h"

namespace vla {

// Fused AdamW with global clipping. It never waits for the device.
class Optimizer {
 public:
  // `gradients` has the layout of `parameters`, which outlives the optimizer.
  Optimizer(const FlatParameters& parameters, at::Tensor gradients,
            v1::OptimizerSettings settings);

  // Returns the gradients' norm before clipping, as a scalar on the device. If
  // that is not finite, nothing changes.
  at::Tensor Step(double rate_factor);

  // Not copies: "exp_avg/NAME" and "exp_avg_sq/NAME" for each parameter, and
  // "updates", which counts the steps that were not skipped.
  TensorMap State() const;

 private:
  // Stretches of the flat tensors that have one rate and decay.
  struct Group {
    std::vector<at::Tensor> values;
    std::vector<at::Tensor> gradients;
    std::vector<at::Tensor> means;
    std::vector<at::Tensor> squares;
  };

  const FlatParameters& parameters_;
  v1::OptimizerSettings settings_;
  at::Tensor gradients_;
  at::Tensor means_;
  at::Tensor squares_;
  at::Tensor updates_;
  std::map<std::pair<double, double>, Group> groups_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_OPTIMIZER_H_

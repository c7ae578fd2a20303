#ifndef VLA_WORKER_TRAIN_OPTIMIZER_H_
#define VLA_WORKER_TRAIN_OPTIMIZER_H_

#include <map>
#include <utility>
#include <vector>

#include "worker/collective/collective.h"
#include "worker/train/parameter_store.h"

namespace vla {

// Fused AdamW with global clipping, and the moving average of its results, on a
// rank's slices. It never waits for the device. A RankPair shares the work,
// with the same result.
class Optimizer {
 public:
  // `store` outlives the optimizer. `shards` hold the other slices.
  Optimizer(const ParameterStore& store, v1::TrainSettings settings,
            Collective shards);

  // Collective. Returns the gradients' norm before clipping, as a scalar on the
  // device. If that is not finite, nothing changes.
  at::Tensor Step(double rate_factor);

  // Not copies: "exp_avg/NAME" and "exp_avg_sq/NAME" for each parameter, and
  // "updates", which counts the steps that were not skipped.
  TensorSlices State() const;
  // By the parameters' names; empty unless the job keeps one. Fill it first.
  TensorSlices Average() const;

 private:
  // Stretches of the rows that have the same rates.
  struct Group {
    nn::Tensors values;
    nn::Tensors gradients;
    nn::Tensors means;
    nn::Tensors squares;
  };

  void AddStretch(const ParameterStore::Trained& first, int64_t end);
  at::Tensor GradientNorm() const;
  void UpdateAverage(const at::Tensor& finite) const;

  const ParameterStore& store_;
  v1::TrainSettings settings_;
  Collective shards_;
  at::Tensor means_;
  at::Tensor squares_;
  at::Tensor averages_;
  at::Tensor updates_;
  std::map<Rates, Group> groups_;
  // Stretches of the values, with their averages.
  std::vector<std::pair<at::Tensor, at::Tensor>> averaged_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_OPTIMIZER_H_

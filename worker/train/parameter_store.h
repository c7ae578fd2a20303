#ifndef VLA_WORKER_TRAIN_PARAMETER_STORE_H_
#define VLA_WORKER_TRAIN_PARAMETER_STORE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/collective/rank_pair.h"
#include "worker/nn/block.h"
#include "worker/train/device.h"
#include "worker/train/parameter_groups.h"
#include "worker/weights/tensor_slice.h"

namespace vla {

inline int64_t RoundUp(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// Holds a rank's part of a model's weights, and sums their gradients over
// passes and ranks. For every update:
//
//   store.BeginUpdate(clock);
//   ...for each pass:
//     store.BeginPass(is_last);
//     ...forward, with each block through RunBlock(), and backward...
//     store.EndPass();
//   store.EndUpdate();
//
// All ranks go through the same number of passes. A pass may leave parameters
// out, or compute nothing at all.
class ParameterStore {
 public:
  // Kernels choose their code, and so their rounding, by 64-byte alignment.
  static constexpr int64_t kAlignment = 32;
  // The size of gradients() is a multiple of this.
  static constexpr int64_t kRowSize = 1024;

  // This rank's slice of a parameter that is trained.
  struct Trained {
    std::string name;
    TensorSlice slice;
    // In gradients(), where it has the slice's strides.
    int64_t offset;
    Rates rates;
  };

  ParameterStore() = default;
  ParameterStore(const ParameterStore&) = delete;
  ParameterStore& operator=(const ParameterStore&) = delete;
  virtual ~ParameterStore();

  // The clock lives until EndUpdate(), and gets the waits for other ranks.
  virtual void BeginUpdate(PhaseClock& clock) = 0;
  // For passes that are replayed, right after that. Each pass then only adds to
  // gradients(), so the same kernels serve as the first and as any other.
  virtual void BeginFromZero() { gradients_.zero_(); }
  virtual void BeginPass(bool is_last) = 0;
  virtual nn::Tensors RunBlock(int /*number*/, const nn::Tensors& inputs,
                               const nn::Block::Body& body) {
    return body(inputs);
  }
  virtual void EndPass() {}
  virtual void EndUpdate() = 0;

  // Collective, and only between updates. While `body` runs, the blocks of
  // these numbers, and all that is in no block, hold their present weights.
  virtual absl::Status WithWholeBlocks(std::span<const int> /*numbers*/,
                                       absl::FunctionRef<absl::Status()> body) {
    return body();
  }

  // In the order of their offsets. Their values are fp32, and may be changed
  // between updates.
  const std::vector<Trained>& trained() const { return trained_; }
  // Of the other parameters and the buffers. They are filled before the first
  // update.
  const TensorSlices& frozen() const { return frozen_; }
  // One row, with zeros between the slices. The sum, after EndUpdate().
  const at::Tensor& gradients() const { return gradients_; }
  // If there is one, the gradients and the trained values are its rows, and
  // only this rank's half of the gradients is the sum.
  const std::optional<RankPair>& pair() const { return pair_; }

  // The slices of a row that is laid out as gradients() is, by prefix + name.
  TensorSlices SlicesOf(const at::Tensor& row,
                        const std::string& prefix = "") const;
  TensorSlices TrainedWeights() const;

 protected:
  // Has `take` called once in each backward pass that reaches the parameter,
  // with its gradient, until the store is destroyed.
  void OnGradient(const at::Tensor& parameter,
                  std::function<void(const at::Tensor&)> take);

  std::vector<Trained> trained_;
  TensorSlices frozen_;
  at::Tensor gradients_;
  std::optional<RankPair> pair_;

 private:
  nn::Tensors hooked_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PARAMETER_STORE_H_

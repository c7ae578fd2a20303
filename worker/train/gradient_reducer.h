#ifndef VLA_WORKER_TRAIN_GRADIENT_REDUCER_H_
#define VLA_WORKER_TRAIN_GRADIENT_REDUCER_H_

#include <cstdint>
#include <vector>

#include "worker/collective/collective.h"
#include "worker/train/flat_parameters.h"

namespace vla {

// Sums gradients over micro-batches and ranks. Each is moved into a flat tensor
// as backward produces it, and in a rank's last pass each bucket of that tensor
// is sent off once it is complete, while backward goes on. For every update:
//
//   reducer.BeginUpdate();
//   ...backward for all but the last micro-batch...
//   reducer.BeginLastPass();
//   ...backward...
//   reducer.Finish();
//
// A rank may run no pass at all, and a pass may leave parameters out.
class GradientReducer {
 public:
  // The references outlive the reducer.
  GradientReducer(const FlatParameters& parameters, const Collective& ranks);
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;
  ~GradientReducer();

  void BeginUpdate();
  void BeginLastPass() { last_pass_ = true; }
  void Finish();

  // The sum, after Finish().
  const at::Tensor& gradients() const { return gradients_; }

 private:
  struct Slot {
    at::Tensor gradient;
    size_t bucket;
    // It holds something of this update.
    bool filled = false;
  };
  struct Bucket {
    at::Tensor gradients;
    int slots = 0;
    // In the last pass.
    int slots_ready = 0;
  };

  void Collect(Slot& slot, at::Tensor& gradient);
  void SendNextBucket();

  const FlatParameters& parameters_;
  const Collective& ranks_;
  at::Tensor gradients_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;

  bool last_pass_ = false;
  // One for each bucket sent. They go in order, as all ranks must agree.
  std::vector<Collective::Wait> in_flight_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_GRADIENT_REDUCER_H_

#ifndef VLA_WORKER_SERVE_ACTION_STREAM_H_
#define VLA_WORKER_SERVE_ACTION_STREAM_H_

#include "worker/models/model.h"

namespace vla {

// Turns one episode's predicted chunks into the actions to carry out.
class ActionStream {
 public:
  explicit ActionStream(Execution execution) : execution_(execution) {}

  // `chunk` is [horizon, width], predicted once the actions so far are done.
  // Returns [action_steps, width].
  at::Tensor Next(const at::Tensor& chunk);

 private:
  Execution execution_;
  // For ensembling, a row for each coming step: over the chunks that cover it,
  // the weighted sum, the sum of the weights, and their number.
  at::Tensor sums_;
  at::Tensor weights_;
  at::Tensor counts_;
};

}  // namespace vla

#endif  // VLA_WORKER_SERVE_ACTION_STREAM_H_

#include "worker/serve/action_stream.h"

namespace vla {

at::Tensor ActionStream::Next(const at::Tensor& chunk) {
  if (!execution_.ensemble_coeff)
    return chunk.slice(0, 0, execution_.action_steps);
  if (!sums_.defined()) {
    sums_ = at::zeros_like(chunk, at::kDouble);
    weights_ = at::zeros({chunk.size(0), 1}, at::kDouble);
    counts_ = at::zeros_like(weights_);
  }
  const at::Tensor weights = (counts_ * -*execution_.ensemble_coeff).exp();
  sums_ += weights * chunk;
  weights_ += weights;
  counts_ += 1;
  at::Tensor action = (sums_[0] / weights_[0]).unsqueeze(0).to(at::kFloat);
  for (at::Tensor* rows : {&sums_, &weights_, &counts_}) {
    *rows = at::constant_pad_nd(rows->slice(0, 1), {0, 0, 0, 1});
  }
  return action;
}

}  // namespace vla

#ifndef VLA_WORKER_NN_ATTENTION_H_
#define VLA_WORKER_NN_ATTENTION_H_

#include <cstdint>

#include "worker/nn/layers.h"

namespace vla::nn {

// With the tensors of torch.nn.MultiheadAttention.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t width, int64_t heads, double dropout,
                     Init output_weight);

  // The inputs are [n, tokens, width]. `visible`, if defined, is [n, keys] and
  // true for the keys that may be attended to.
  at::Tensor Forward(const at::Tensor& queries, const at::Tensor& keys,
                     const at::Tensor& values,
                     const at::Tensor& visible = {}) const;

 private:
  int64_t heads_;
  double dropout_;
  Matrix* input_;
  at::Tensor input_bias_;
  Linear* output_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_ATTENTION_H_

// The costly operations of the layers, with their gradients.
//
// In fp32 on a processor with AVX2 or AVX-512 they run the routines of this
// folder. Anywhere else, and under autocast, they are LibTorch's. The two agree
// to rounding, except in what dropout draws.
#ifndef VLA_WORKER_KERNELS_OPERATIONS_H_
#define VLA_WORKER_KERNELS_OPERATIONS_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <optional>

namespace vla::kernels {

// As at::linear.
at::Tensor Linear(const at::Tensor& x, const at::Tensor& weight,
                  const at::Tensor& bias = {});

// relu(convolution * scale + shift + residual), less what is left undefined.
struct ConvolutionOptions {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  // [outputs]. REQUIRES: it is not trained, nor then is the shift.
  at::Tensor scale = {};
  at::Tensor shift = {};
  at::Tensor residual = {};
  bool relu = false;
};
// The kernel is square, and padded by half of its span. Channels-last tensors
// are not copied.
at::Tensor Convolve(const at::Tensor& x, const at::Tensor& weight,
                    const ConvolutionOptions& options);

struct AttentionOptions {
  // Undefined, or bool [n or 1, queries or 1, keys].
  at::Tensor visible = {};
  // In place of that.
  bool causal = false;
  double dropout = 0;
  // Positive. By default, the reciprocal root of the heads' size.
  std::optional<double> scale = {};
};
// From [n, heads, tokens, size] each, to [n, queries, heads * size]. Groups of
// consecutive heads may share one head of keys and values.
at::Tensor Attend(const at::Tensor& queries, const at::Tensor& keys,
                  const at::Tensor& values,
                  const AttentionOptions& options = {});

// As at::dropout. It draws from the device's default generator, as Attend does.
at::Tensor Dropout(const at::Tensor& x, double probability, bool training);

// Over the last dimension.
at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight,
                   double epsilon);

// silu(gate) * x, of one shape.
at::Tensor SiluGate(const at::Tensor& gate, const at::Tensor& x);

// log_softmax(logits [n, classes]) at ids [n].
at::Tensor LogProbabilities(const at::Tensor& logits, const at::Tensor& ids);

}  // namespace vla::kernels

#endif  // VLA_WORKER_KERNELS_OPERATIONS_H_

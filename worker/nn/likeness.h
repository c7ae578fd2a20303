// How alike two pictures are. The higher, the more so.
#ifndef VLA_WORKER_NN_LIKENESS_H_
#define VLA_WORKER_NN_LIKENESS_H_

#include <ATen/ATen.h>

namespace vla::nn {

// Both take [n, height, width, 3], uint8, and give [n], double.

// In dB. It stops at that of the rounding to bytes, 58.9, so stays finite.
at::Tensor Psnr(const at::Tensor& a, const at::Tensor& b);

// With a Gaussian window of 11 pixels and a deviation of 1.5, which the
// pictures must have room for.
at::Tensor Ssim(const at::Tensor& a, const at::Tensor& b);

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_LIKENESS_H_

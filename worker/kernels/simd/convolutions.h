// Two ways to compute a convolution and its gradients. See Routines.
#ifndef VLA_WORKER_KERNELS_SIMD_CONVOLUTIONS_H_
#define VLA_WORKER_KERNELS_SIMD_CONVOLUTIONS_H_

#include "worker/kernels/simd/vector.h"

namespace vla::kernels::VLA_ISA {

// For some channels of the pixel that starts at `pixel` in the output.
inline Floats Finish(const Epilogue& epilogue, Floats sums, int64_t pixel,
                     Lanes channels) {
  if (epilogue.scale) sums *= channels.Read(epilogue.scale);
  if (epilogue.shift) sums += channels.Read(epilogue.shift);
  if (epilogue.residual) sums += channels.Read(epilogue.residual + pixel);
  return epilogue.relu ? AtLeast(sums, Floats{}) : sums;
}

// As a product with the patch that each output sees. It serves every shape.
namespace patches {
void Convolve(const Convolution& shape, const float* input, const float* weight,
              const Epilogue& epilogue, float* output);
void InputGradient(const Convolution& shape, const float* of_sums,
                   const float* weight, float* of_input);
void WeightGradient(const Convolution& shape, const float* of_sums,
                    const float* input, float* of_weight);
}  // namespace patches

// By Winograd's F(4x4, 3x3), with a quarter of the multiplications.
namespace winograd {
bool Serves(const Convolution& shape);
void Convolve(const Convolution& shape, const float* input, const float* weight,
              const Epilogue& epilogue, float* output);
void InputGradient(const Convolution& shape, const float* of_sums,
                   const float* weight, float* of_input);
void WeightGradient(const Convolution& shape, const float* of_sums,
                    const float* input, float* of_weight);
}  // namespace winograd

}  // namespace vla::kernels::VLA_ISA

#endif  // VLA_WORKER_KERNELS_SIMD_CONVOLUTIONS_H_

// Matrix products, on which the convolutions and attention are built.
#ifndef VLA_WORKER_KERNELS_SIMD_PRODUCTS_H_
#define VLA_WORKER_KERNELS_SIMD_PRODUCTS_H_

#include "worker/kernels/simd/vector.h"

namespace vla::kernels::VLA_ISA {

// A tile of sums fills three quarters of the registers.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileColumns = kLanes * kLanes / 4;

void Multiply(const Product& product);
void MultiplyOnThisThread(const Product& product);

// For operands that are in the cache, and so need no copy. REQUIRES: the right
// one's rows are contiguous, and may be read up to a whole vector.
void MultiplyInPlace(const Product& product);

// Into rows that start `step` apart, and are filled up to a whole vector with
// 0.
void CopyPadded(Strided from, int64_t rows, int64_t columns, float* to,
                int64_t step);

}  // namespace vla::kernels::VLA_ISA

#endif  // VLA_WORKER_KERNELS_SIMD_PRODUCTS_H_

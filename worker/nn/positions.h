// Fixed sinusoidal position codes.
#ifndef VLA_WORKER_NN_POSITIONS_H_
#define VLA_WORKER_NN_POSITIONS_H_

#include <ATen/ATen.h>

#include <cstdint>

namespace vla::nn {

// [count] to [count, width]: sine and cosine in turn, at wavelengths that grow
// from 2 pi towards 10000 times that.
at::Tensor SinusoidCodes(const at::Tensor& positions, int64_t width);

// [rows * columns, width], row by row. Half of a code tells the row and half
// the column, each as an angle in (0, 2 pi]. REQUIRES: 4 divides `width`.
at::Tensor GridCodes(int64_t rows, int64_t columns, int64_t width,
                     at::Device device);

// MAE's, for a square grid, on the CPU: the column's sines and cosines, and
// then the row's. REQUIRES: 4 divides `width`.
at::Tensor MaeCodes(int64_t side, int64_t width);

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_POSITIONS_H_

// The orthonormal discrete cosine transform, down each column of a matrix.
#ifndef VLA_WORKER_TEXT_DCT_H_
#define VLA_WORKER_TEXT_DCT_H_

#include <cstdint>
#include <span>
#include <vector>

namespace vla::text {

// DCT-II, and its inverse. Matrices are stored row by row.
// REQUIRES: one or more whole rows of `width` values.
std::vector<double> Dct(std::span<const double> values, int64_t width);
std::vector<double> InverseDct(std::span<const double> values, int64_t width);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_DCT_H_

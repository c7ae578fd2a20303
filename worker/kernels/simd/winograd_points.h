// The transforms of Winograd's F(4, 3): a filter of 3 taps gives 4 outputs from
// 6 inputs as FromPoints(TapsToPoints(taps) * InputsToPoints(inputs)).
//
// The points are 0, ±5/8, ±3/2 and infinity. In two dimensions they round
// several times less than the usual 0, ±1 and ±2.
#ifndef VLA_WORKER_KERNELS_SIMD_WINOGRAD_POINTS_H_
#define VLA_WORKER_KERNELS_SIMD_WINOGRAD_POINTS_H_

#include "worker/kernels/simd/vector.h"

namespace vla::kernels::VLA_ISA::winograd {

template <size_t kSize>
using Line = std::array<Floats, kSize>;

inline constexpr float kA = 0.625;
inline constexpr float kB = 1.5;
inline constexpr float kAA = kA * kA;
inline constexpr float kBB = kB * kB;
// The reciprocals of the products of a point's distances to the others.
inline constexpr float kAtZero = 1 / (kAA * kBB);
inline constexpr float kAtA = 1 / (2 * kAA * (kAA - kBB));
inline constexpr float kAtB = 1 / (2 * kBB * (kBB - kAA));

// A row for each point.
inline constexpr float kTapsToPoints[6][3] = {{kAtZero, 0, 0},
                                              {kAtA, kAtA * kA, kAtA * kAA},
                                              {kAtA, -kAtA * kA, kAtA * kAA},
                                              {kAtB, kAtB * kB, kAtB * kBB},
                                              {kAtB, -kAtB * kB, kAtB * kBB},
                                              {0, 0, 1}};

inline Line<6> InputsToPoints(const Line<6>& x) {
  const Floats even_a = x[4] - kBB * x[2];
  const Floats odd_a = x[3] - kBB * x[1];
  const Floats even_b = x[4] - kAA * x[2];
  const Floats odd_b = x[3] - kAA * x[1];
  return {x[4] + kAA * kBB * x[0] - (kAA + kBB) * x[2],
          even_a + kA * odd_a,
          even_a - kA * odd_a,
          even_b + kB * odd_b,
          even_b - kB * odd_b,
          x[5] + kAA * kBB * x[1] - (kAA + kBB) * x[3]};
}

inline Line<6> TapsToPoints(const Line<3>& x) {
  const Floats even_a = kAtA * x[0] + kAtA * kAA * x[2];
  const Floats even_b = kAtB * x[0] + kAtB * kBB * x[2];
  return {kAtZero * x[0],
          even_a + kAtA * kA * x[1],
          even_a - kAtA * kA * x[1],
          even_b + kAtB * kB * x[1],
          even_b - kAtB * kB * x[1],
          x[2]};
}

inline Line<4> FromPoints(const Line<6>& x) {
  const Floats even_a = x[1] + x[2];
  const Floats odd_a = x[1] - x[2];
  const Floats even_b = x[3] + x[4];
  const Floats odd_b = x[3] - x[4];
  return {x[0] + even_a + even_b, kA * odd_a + kB * odd_b,
          kAA * even_a + kBB * even_b,
          x[5] + kA * kAA * odd_a + kB * kBB * odd_b};
}

// The transposes of the last two, for gradients.
inline Line<3> PointsToTaps(const Line<6>& x) {
  const Floats even_a = kAtA * (x[1] + x[2]);
  const Floats even_b = kAtB * (x[3] + x[4]);
  return {kAtZero * x[0] + even_a + even_b,
          kAtA * kA * (x[1] - x[2]) + kAtB * kB * (x[3] - x[4]),
          x[5] + kAA * even_a + kBB * even_b};
}

inline Line<6> OutputsToPoints(const Line<4>& x) {
  const Floats even_a = x[0] + kAA * x[2];
  const Floats odd_a = x[1] + kAA * x[3];
  const Floats even_b = x[0] + kBB * x[2];
  const Floats odd_b = x[1] + kBB * x[3];
  return {x[0],
          even_a + kA * odd_a,
          even_a - kA * odd_a,
          even_b + kB * odd_b,
          even_b - kB * odd_b,
          x[3]};
}

// Applies a transform to the rows and the columns of a square, which is given
// by read(row, column) and goes to write(row, column, value).
template <size_t kFrom, size_t kTo, Line<kTo> (*kTransform)(const Line<kFrom>&),
          typename Read, typename Write>
[[gnu::flatten, gnu::always_inline]] inline void TransformSquare(Read read,
                                                                 Write write) {
  std::array<Line<kFrom>, kTo> half;
#pragma GCC unroll 6
  for (size_t i = 0; i < kFrom; ++i) {
    Line<kFrom> row;
#pragma GCC unroll 6
    for (size_t j = 0; j < kFrom; ++j) row[j] = read(i, j);
    const Line<kTo> transformed = kTransform(row);
#pragma GCC unroll 6
    for (size_t j = 0; j < kTo; ++j) half[j][i] = transformed[j];
  }
#pragma GCC unroll 6
  for (size_t j = 0; j < kTo; ++j) {
    const Line<kTo> column = kTransform(half[j]);
#pragma GCC unroll 6
    for (size_t i = 0; i < kTo; ++i) write(i, j, column[i]);
  }
}

}  // namespace vla::kernels::VLA_ISA::winograd

#endif  // VLA_WORKER_KERNELS_SIMD_WINOGRAD_POINTS_H_

#include "worker/kernels/simd/convolutions.h"
#include "worker/kernels/simd/products.h"
#include "worker/kernels/simd/winograd_tiles.h"

namespace vla::kernels::VLA_ISA::winograd {
namespace {

// `taps` is the first of some outputs' [3, 3, inputs], at a block of inputs.
// `sum_at` gives an output's sums at a point, from some input on.
template <typename SumAt>
void WriteTaps(SumAt sum_at, int64_t outputs, int64_t inputs, bool adds,
               float* taps) {
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t c = 0; c < kBlock; c += kLanes) {
      float* const first = taps + output * 9 * inputs + c;
      TransformSquare<6, 3, PointsToTaps>(
          [&](size_t i, size_t j) { return sum_at(output, 6 * i + j, c); },
          [&](size_t i, size_t j, Floats x) {
            float* const to = first + (3 * i + j) * inputs;
            __builtin_prefetch(to + kTileRows * 9 * inputs, 1, 2);
            Store(to, adds ? Load(to) + x : x);
          });
    }
  }
}

// The gradient of the weights between a pair of blocks, from one run of tiles.
void AddPair(const float* of_outputs, const float* inputs, int64_t tiles,
             int64_t channels, bool adds, float* taps) {
  if (tiles <= kFewTiles) {
    const auto sum_at = [=](int64_t output, int64_t point, int64_t c) {
      Floats sum = {};
#pragma GCC unroll 4
      for (int64_t i = 0; i < kFewTiles; ++i) {
        const int64_t row = point * StepFor(kFewTiles) + i * kBlock;
        sum += of_outputs[row + output] * Load(inputs + row + c);
      }
      return sum;
    };
    WriteTaps(sum_at, kBlock, channels, adds, taps);
    return;
  }
  constexpr int64_t kRows = 2 * kTileRows;
  const int64_t step = StepFor(tiles);
  const Points sums(1, kRows);
  for (int64_t first = 0; first < kBlock; first += kRows) {
    const int64_t rows = std::min(kRows, kBlock - first);
    for (int64_t point = 0; point < kPoints; ++point) {
      MultiplyInPlace({rows,
                       kBlock,
                       tiles,
                       {of_outputs + point * step + first, 1, kBlock},
                       {inputs + point * step, kBlock},
                       sums.At(0, point),
                       kBlock});
    }
    WriteTaps([&](int64_t output, int64_t point,
                  int64_t c) { return Load(sums.At(0, point, output) + c); },
              rows, channels, adds, taps + first * 9 * channels);
  }
}

}  // namespace

void WeightGradient(const Convolution& shape, const float* of_sums,
                    const float* input, float* of_weight) {
  const Tiling tiling(shape, shape.outputs);
  const Range all = {0, shape.inputs / kBlock};
  const auto fill = [&](float* const* parts) {
    tiling.ForRuns([&](int64_t group, bool first, Range tiles, Range blocks) {
      const Points inputs(all.size(), tiles.size());
      const Points of_outputs(1, tiles.size());
      ToPoints<6, InputsToPoints>(tiling, tiles, input, shape.inputs, all,
                                  inputs);
      for (int64_t to = blocks.begin; to < blocks.end; ++to) {
        ToPoints<4, OutputsToPoints>(tiling, tiles, of_sums, shape.outputs,
                                     {to, to + 1}, of_outputs);
        for (int64_t from = 0; from < all.end; ++from) {
          AddPair(of_outputs.At(0, 0), inputs.At(from, 0), tiles.size(),
                  shape.inputs, !first,
                  parts[group] + (to * shape.Taps() + from) * kBlock);
        }
      }
    });
  };
  SumOfParts(tiling.groups(), shape.outputs * shape.Taps(), of_weight, fill);
}

}  // namespace vla::kernels::VLA_ISA::winograd

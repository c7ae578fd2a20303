// The weights are transformed anew for each run of tiles, so that four times as
// many need not be kept in memory.
#include "worker/kernels/simd/convolutions.h"
#include "worker/kernels/simd/products.h"
#include "worker/kernels/simd/winograd_tiles.h"

namespace vla::kernels::VLA_ISA::winograd {
namespace {

void WriteOutputs(const Tiling& tiling, Range tiles, const Points& sums,
                  int64_t block, const Epilogue& epilogue, int64_t channels,
                  float* output) {
  const int64_t step = sums.step();
  for (int64_t tile = 0; tile < tiles.size(); ++tile) {
    const auto pixels = tiling.Pixels<0>(tiles.begin + tile);
    for (int64_t c = 0; c < kBlock; c += kLanes) {
      const float* const from = sums.At(0, 0, tile) + c;
      const Lanes at = {block * kBlock + c};
      TransformSquare<6, 4, FromPoints>(
          [&](size_t i, size_t j) { return Load(from + (6 * i + j) * step); },
          [&](size_t i, size_t j, Floats x) {
            if (pixels[i][j] < 0) return;
            const int64_t pixel = pixels[i][j] * channels;
            __builtin_prefetch(output + pixel + 4 * channels + at.first, 1, 2);
            at.Write(output + pixel, Finish(epilogue, x, pixel, at));
          });
    }
  }
}

// One row of six points, from the nine taps of a pair of blocks.
void TapsToRow(const float* taps, int64_t row, float* points) {
  constexpr int64_t kStep = StepFor(kBlock);
  const auto [top, middle, bottom] = kTapsToPoints[row];
  for (int64_t i = 0; i < kBlock * kBlock; i += kLanes) {
    Line<3> mixed;
#pragma GCC unroll 3
    for (int64_t j = 0; j < 3; ++j) {
      const float* const tap = taps + j * kStep + i;
      mixed[j] = top * Load(tap) + middle * Load(tap + 3 * kStep) +
                 bottom * Load(tap + 6 * kStep);
    }
    const Line<6> line = TapsToPoints(mixed);
#pragma GCC unroll 6
    for (int64_t j = 0; j < 6; ++j) Store(points + j * kStep + i, line[j]);
  }
}

// Nine matrices of [inputs, outputs], `tap_step` apart.
struct Filter {
  int64_t inputs;
  int64_t outputs;
  Strided first_tap;
  int64_t tap_step;
};

// One row of points of a few tiles, for one vector of outputs, in registers.
template <int64_t kRow>
void AddRowOfPoints(const float* taps, const float* inputs, bool adds,
                    float* sums) {
  constexpr int64_t kTilesStep = StepFor(kFewTiles);
  constexpr int64_t kStep = StepFor(kBlock);
  Floats found[6][kFewTiles] = {};
  inputs += 6 * kRow * kTilesStep;
  sums += 6 * kRow * kTilesStep;
  for (int64_t k = 0; k < kBlock; ++k, taps += kBlock, ++inputs) {
    Line<3> mixed;
#pragma GCC unroll 3
    for (int64_t j = 0; j < 3; ++j) {
      mixed[j] =
          TapsToPoints({Load(taps + j * kStep), Load(taps + (j + 3) * kStep),
                        Load(taps + (j + 6) * kStep)})[kRow];
    }
    const Line<6> weights = TapsToPoints(mixed);
#pragma GCC unroll 6
    for (int64_t j = 0; j < 6; ++j) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kFewTiles; ++i)
        found[j][i] += weights[j] * inputs[j * kTilesStep + i * kBlock];
    }
  }
#pragma GCC unroll 6
  for (int64_t j = 0; j < 6; ++j) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kFewTiles; ++i) {
      float* const sum = sums + j * kTilesStep + i * kBlock;
      Store(sum, adds ? Load(sum) + found[j][i] : found[j][i]);
    }
  }
}

// Adds the share of one block of inputs to the sums of one block of outputs.
void AddBlock(const Filter& filter, const Points& inputs, int64_t tiles,
              int64_t from, int64_t to, const Points& sums) {
  constexpr int64_t kStep = StepFor(kBlock);
  const Scratch taps(9 * kStep);
  const Scratch weights(6 * kStep);
  Strided tap = filter.first_tap.From(from * kBlock, to * kBlock);
  for (int64_t i = 0; i < 9; ++i, tap.data += filter.tap_step)
    CopyPadded(tap, kBlock, kBlock, taps.get() + i * kStep, kBlock);
  // AVX2 lacks the registers.
  if (tiles <= kFewTiles && kLanes == 16) {
    for (int64_t c = 0; c < kBlock; c += kLanes) {
      for (const auto add :
           {AddRowOfPoints<0>, AddRowOfPoints<1>, AddRowOfPoints<2>,
            AddRowOfPoints<3>, AddRowOfPoints<4>, AddRowOfPoints<5>})
        add(taps.get() + c, inputs.At(from, 0), from > 0, sums.At(0, 0) + c);
    }
    return;
  }
  for (int64_t point = 0; point < kPoints; ++point) {
    if (point % 6 == 0) TapsToRow(taps.get(), point / 6, weights.get());
    float* const sum = sums.At(0, point);
    MultiplyInPlace({tiles,
                     kBlock,
                     kBlock,
                     {inputs.At(from, point), kBlock},
                     {weights.get() + point % 6 * kStep, kBlock},
                     sum,
                     kBlock,
                     from == 0 ? nullptr : sum,
                     kBlock});
  }
}

void Apply(const Convolution& shape, const Filter& filter, const float* input,
           const Epilogue& epilogue, float* output) {
  const Tiling tiling(shape, filter.outputs);
  const Range all = {0, filter.inputs / kBlock};
  tiling.ForRuns([&](int64_t, bool, Range tiles, Range blocks) {
    const Points inputs(all.size(), tiles.size());
    const Points sums(1, tiles.size());
    ToPoints<6, InputsToPoints>(tiling, tiles, input, filter.inputs, all,
                                inputs);
    for (int64_t to = blocks.begin; to < blocks.end; ++to) {
      for (int64_t from = 0; from < all.end; ++from)
        AddBlock(filter, inputs, tiles.size(), from, to, sums);
      WriteOutputs(tiling, tiles, sums, to, epilogue, filter.outputs, output);
    }
  });
}

}  // namespace

bool Serves(const Convolution& shape) {
  return shape.kernel == 3 && shape.stride == 1 && shape.dilation == 1 &&
         shape.inputs % kBlock == 0 && shape.outputs % kBlock == 0 &&
         shape.height * shape.width >= 9;
}

void Convolve(const Convolution& shape, const float* input, const float* weight,
              const Epilogue& epilogue, float* output) {
  Apply(shape,
        {shape.inputs, shape.outputs, {weight, 1, shape.Taps()}, shape.inputs},
        input, epilogue, output);
}

void InputGradient(const Convolution& shape, const float* of_sums,
                   const float* weight, float* of_input) {
  // The same, with the taps turned round and the channels exchanged.
  Apply(shape,
        {shape.outputs,
         shape.inputs,
         {weight + 8 * shape.inputs, shape.Taps()},
         -shape.inputs},
        of_sums, {}, of_input);
}

}  // namespace vla::kernels::VLA_ISA::winograd

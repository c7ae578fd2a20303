// Pictures are cut into tiles of 4x4 outputs, and channels into blocks. At each
// of a tile's 36 points, the convolution is then a plain product of matrices.
// The weights are transformed anew for each run of tiles: that costs less than
// fetching four times as many from memory.
#include "worker/kernels/simd/convolutions.h"
#include "worker/kernels/simd/products.h"
#include "worker/kernels/simd/winograd_points.h"

namespace vla::kernels::VLA_ISA::winograd {
namespace {

constexpr int64_t kBlock = 64;
constexpr int64_t kPoints = 36;
constexpr int64_t kLongestRun = 48;

// Between matrices of so many rows of a block. The extra line spreads them over
// the sets of the cache.
constexpr int64_t StepFor(int64_t rows) { return rows * kBlock + 16; }

// How the tiles, and the blocks of the result, are shared among threads.
class Tiling {
 public:
  Tiling(const Convolution& shape, int64_t result_channels)
      : height_(shape.height),
        width_(shape.width),
        down_(DivideUp(height_, 4)),
        across_(DivideUp(width_, 4)),
        tiles_(shape.images * down_ * across_),
        blocks_(result_channels / kBlock) {
    const int64_t threads =
        ThreadsFor(tiles_ * kPoints * shape.inputs * shape.outputs / kLanes);
    groups_ = std::min(threads, DivideUp(tiles_, kLongestRun));
    splits_ = std::min(threads / groups_, blocks_);
  }

  int64_t groups() const { return groups_; }

  // Calls `task` with a group's number, whether this is its first run, the
  // run's tiles, and the blocks to compute.
  template <typename Task>
  void ForRuns(Task task) const {
    RunTasks(groups_ * splits_, [&](int64_t number) {
      const int64_t group = number / splits_;
      const Range own = Share(tiles_, groups_, group);
      const int64_t runs = DivideUp(own.size(), kLongestRun);
      for (int64_t i = 0; i < runs; ++i) {
        const Range run = Share(own.size(), runs, i, kTileRows);
        task(group, i == 0, Range{own.begin + run.begin, own.begin + run.end},
             Share(blocks_, splits_, number % splits_));
      }
    });
  }

  // The numbers of a tile's pixels and of those within `kMargin` of it, or -1
  // outside the picture.
  template <int64_t kMargin>
  auto Pixels(int64_t tile) const {
    constexpr int64_t kSide = 4 + 2 * kMargin;
    const int64_t image = tile / across_ / down_;
    std::array<std::array<int64_t, kSide>, kSide> pixels;
    for (int64_t i = 0; i < kSide; ++i) {
      const int64_t y = tile / across_ % down_ * 4 + i - kMargin;
      for (int64_t j = 0; j < kSide; ++j) {
        const int64_t x = tile % across_ * 4 + j - kMargin;
        const bool inside = y >= 0 && y < height_ && x >= 0 && x < width_;
        pixels[i][j] = inside ? (image * height_ + y) * width_ + x : -1;
      }
    }
    return pixels;
  }

 private:
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t groups_;
  int64_t splits_;
};

// [blocks, points, rows, kBlock].
class Points {
 public:
  Points(int64_t blocks, int64_t rows)
      : step_(StepFor(rows)), memory_(blocks * kPoints * step_) {}

  float* At(int64_t block, int64_t point, int64_t row = 0) const {
    return memory_.get() + (block * kPoints + point) * step_ + row * kBlock;
  }
  int64_t step() const { return step_; }

 private:
  int64_t step_;
  Scratch memory_;
};

// Transforms some blocks of the tiles of `pictures`.
template <size_t kSide, Line<6> (*kTransform)(const Line<kSide>&)>
void ToPoints(const Tiling& tiling, Range tiles, const float* pictures,
              int64_t channels, Range blocks, const Points& points) {
  const int64_t step = points.step();
  for (int64_t tile = 0; tile < tiles.size(); ++tile) {
    const auto pixels = tiling.Pixels<(kSide - 4) / 2>(tiles.begin + tile);
    for (int64_t c = 0; c < blocks.size() * kBlock; c += kLanes) {
      const float* const from = pictures + blocks.begin * kBlock + c;
      float* const to = points.At(c / kBlock, 0, tile) + c % kBlock;
      TransformSquare<kSide, 6, kTransform>(
          [&](size_t i, size_t j) {
            if (pixels[i][j] < 0) return Floats{};
            const float* const pixel = from + pixels[i][j] * channels;
            // The next tile's.
            if (j + 4 >= kSide) __builtin_prefetch(pixel + 4 * channels, 0, 2);
            return Load(pixel);
          },
          [&](size_t i, size_t j, Floats x) {
            Store(to + (6 * i + j) * step, x);
          });
    }
  }
}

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

// Adds the share of one block of inputs to the sums of one block of outputs.
void AddBlock(const Filter& filter, const Points& inputs, int64_t tiles,
              int64_t from, int64_t to, const Points& sums) {
  constexpr int64_t kStep = StepFor(kBlock);
  const Scratch taps(9 * kStep);
  const Scratch weights(6 * kStep);
  Strided tap = filter.first_tap.From(from * kBlock, to * kBlock);
  for (int64_t i = 0; i < 9; ++i, tap.data += filter.tap_step)
    CopyPadded(tap, kBlock, kBlock, taps.get() + i * kStep, kBlock);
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

// `taps` is the first of some outputs' [3, 3, inputs], at a block of inputs.
void WriteTaps(const Points& sums, int64_t outputs, int64_t inputs, bool adds,
               float* taps) {
  const int64_t step = sums.step();
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t c = 0; c < kBlock; c += kLanes) {
      const float* const from = sums.At(0, 0, output) + c;
      float* const first = taps + output * 9 * inputs + c;
      TransformSquare<6, 3, PointsToTaps>(
          [&](size_t i, size_t j) { return Load(from + (6 * i + j) * step); },
          [&](size_t i, size_t j, Floats x) {
            float* const to = first + (3 * i + j) * inputs;
            __builtin_prefetch(to + outputs * 9 * inputs, 1, 2);
            Store(to, adds ? Load(to) + x : x);
          });
    }
  }
}

// The gradient of the weights between a pair of blocks, from one run of tiles.
void AddPair(const float* of_outputs, const float* inputs, int64_t tiles,
             int64_t channels, bool adds, float* taps) {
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
    WriteTaps(sums, rows, channels, adds, taps + first * 9 * channels);
  }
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

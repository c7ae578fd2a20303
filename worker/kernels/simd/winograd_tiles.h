// Pictures are cut into tiles of 4x4 outputs, and channels into blocks. At each
// of a tile's 36 points, a convolution is then a plain product of matrices.
#ifndef VLA_WORKER_KERNELS_SIMD_WINOGRAD_TILES_H_
#define VLA_WORKER_KERNELS_SIMD_WINOGRAD_TILES_H_

#include "worker/kernels/simd/products.h"
#include "worker/kernels/simd/winograd_points.h"

namespace vla::kernels::VLA_ISA::winograd {

inline constexpr int64_t kBlock = 64;
inline constexpr int64_t kPoints = 36;
inline constexpr int64_t kLongestRun = 48;
// With so few, a weight at the points is used too seldom to be worth storing.
inline constexpr int64_t kFewTiles = 4;

// Between matrices of so many rows of a block. The extra line spreads them over
// the sets of the cache.
constexpr int64_t StepFor(int64_t rows) {
  return std::max(rows, kFewTiles) * kBlock + 16;
}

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

// [blocks, points, rows, kBlock], with rows of zeros up to kFewTiles.
class Points {
 public:
  Points(int64_t blocks, int64_t rows)
      : step_(StepFor(rows)), memory_(blocks * kPoints * step_) {
    if (rows < kFewTiles) std::fill_n(At(0, 0), blocks * kPoints * step_, 0);
  }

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

}  // namespace vla::kernels::VLA_ISA::winograd

#endif  // VLA_WORKER_KERNELS_SIMD_WINOGRAD_TILES_H_

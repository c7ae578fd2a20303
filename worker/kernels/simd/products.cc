#include "worker/kernels/simd/products.h"

#include <utility>

namespace vla::kernels::VLA_ISA {
namespace {

constexpr int64_t kTileVectors = kTileColumns / kLanes;
// A block of the right operand stays in the second cache, while a strip of the
// left one stays in the first.
constexpr int64_t kBlockDepth = kLanes == 16 ? 384 : 256;
constexpr int64_t kBlockColumns = kLanes == 16 ? 320 : 192;
// So many rows of a transposed left operand are copied at a time.
constexpr int64_t kBandRows = 8 * kTileRows;

Product PartOf(const Product& whole, Range rows, Range columns) {
  Product part = whole;
  part.rows = rows.size();
  part.columns = columns.size();
  part.left = whole.left.From(rows.begin, 0);
  part.right = whole.right.From(0, columns.begin);
  part.result += rows.begin * whole.result_step + columns.begin;
  if (part.start) part.start += rows.begin * whole.start_step + columns.begin;
  return part;
}

Range Next(int64_t begin, int64_t most, int64_t end) {
  return {begin, std::min(begin + most, end)};
}

template <int64_t kRows, int64_t kVectors>
void MultiplyTile(const Product& tile) {
  Floats sums[kRows][kVectors] = {};
  const int64_t result_step = tile.result_step;
  float* const result = tile.result;
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
    for (int64_t j = 0; j < kVectors * kLanes; j += 16)
      __builtin_prefetch(result + i * result_step + j, 1);
  }
  Strided left = tile.left;
  Strided right = tile.right;
#pragma GCC unroll 2
  for (int64_t k = tile.depth; k > 0; --k) {
    Floats row[kVectors];
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j)
      row[j] = Load(right.data + j * kLanes);
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) {
      const Floats factor = Splat(left.data[i * left.row_step]);
#pragma GCC unroll 4
      for (int64_t j = 0; j < kVectors; ++j) sums[i][j] += factor * row[j];
    }
    left.data += left.column_step;
    right.data += right.row_step;
  }
  const float* const start = tile.start;
  const int64_t start_step = tile.start_step;
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) {
      if (start) sums[i][j] += Load(start + i * start_step + j * kLanes);
      Store(result + i * result_step + j * kLanes, sums[i][j]);
    }
  }
}

template <int64_t... kShapes>
constexpr auto TileRoutines(std::integer_sequence<int64_t, kShapes...>) {
  return std::array{
      &MultiplyTile<kShapes / kTileVectors + 1, kShapes % kTileVectors + 1>...};
}

void MultiplyAnyTile(const Product& tile) {
  static constexpr auto kByShape = TileRoutines(
      std::make_integer_sequence<int64_t, kTileRows * kTileVectors>());
  const auto routine = kByShape[(tile.rows - 1) * kTileVectors +
                                DivideUp(tile.columns, kLanes) - 1];
  if (tile.columns % kLanes == 0) {
    routine(tile);
    return;
  }
  std::array<float, kTileRows * kTileColumns> sums;
  routine({tile.rows, tile.columns, tile.depth, tile.left, tile.right,
           sums.data(), kTileColumns});
  for (int64_t i = 0; i < tile.rows; ++i) {
    Sweep(tile.columns, [&](Lanes at) {
      Floats sum = Load(&sums[i * kTileColumns + at.first]);
      if (tile.start) sum += at.Read(tile.start + i * tile.start_step);
      at.Write(tile.result + i * tile.result_step, sum);
    });
  }
}

// Eight rows of eight, `from_step` apart, become columns.
void TransposeEight(const float* from, int64_t from_step, float* to,
                    int64_t to_step) {
  using Four = float __attribute__((vector_size(16)));
  using Eight = float __attribute__((vector_size(32)));
#pragma GCC unroll 2
  for (int64_t half = 0; half < 8; half += 4) {
    Eight rows[4];
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) {
      Four low;
      Four high;
      std::memcpy(&low, from + i * from_step + half, sizeof(low));
      std::memcpy(&high, from + (i + 4) * from_step + half, sizeof(high));
      rows[i] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
    }
    // Interleaving twice transposes each group of four.
#pragma GCC unroll 2
    for (int round = 0; round < 2; ++round) {
      Eight mixed[4];
#pragma GCC unroll 2
      for (int64_t i = 0; i < 2; ++i) {
        mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 2], 0, 8, 1, 9,
                                               4, 12, 5, 13);
        mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 2], 2, 10,
                                                   3, 11, 6, 14, 7, 15);
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) rows[i] = mixed[i];
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i)
      std::memcpy(to + (half + i) * to_step, &rows[i], sizeof(Eight));
  }
}

void CopyTransposed(Strided from, int64_t rows, int64_t columns, float* to,
                    int64_t step) {
  const int64_t whole_rows = rows / 8 * 8;
  const int64_t whole_columns = columns / 8 * 8;
  for (int64_t j = 0; j < whole_columns; j += 8) {
    for (int64_t i = 0; i < whole_rows; i += 8) {
      const float* const corner = from.From(i, j).data;
      // Half of the next eight columns' lines, in turn.
      for (int64_t next = 8 + i % 16 / 2; next < 12 + i % 16 / 2; ++next)
        __builtin_prefetch(corner + next * from.column_step);
      TransposeEight(corner, from.column_step, to + i * step + j, step);
    }
  }
  const int64_t padded = DivideUp(columns, kLanes) * kLanes;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < padded; ++j)
      to[i * step + j] = j < columns ? *from.From(i, j).data : 0;
  }
}

// As panels of [depth, kTileColumns].
void PackRight(const Product& block, float* panels) {
  // Contiguous rows are read a few at a time, so that each is read in order.
  const int64_t stretch = block.right.column_step == 1 ? 8 : block.depth;
  for (int64_t k = 0; k < block.depth; k += stretch) {
    for (int64_t j = 0; j < block.columns; j += kTileColumns) {
      CopyPadded(block.right.From(k, j), std::min(stretch, block.depth - k),
                 std::min(kTileColumns, block.columns - j),
                 panels + j * block.depth + k * kTileColumns, kTileColumns);
    }
  }
}

// As strips of [depth, kTileRows].
void PackLeft(const Product& band, float* strips) {
  constexpr int64_t kAhead = 12;
  for (int64_t k = 0; k < band.depth; ++k) {
    const float* const from = band.left.From(0, k).data;
    for (int64_t i = 0; i <= kBandRows; i += 16)
      __builtin_prefetch(from + kAhead * band.left.column_step + i);
    float* to = strips + k * kTileRows;
    int64_t i = 0;
    for (; i + kTileRows <= band.rows; i += kTileRows)
      std::memcpy(to + i * band.depth, from + i, kTileRows * sizeof(float));
    if (i < band.rows)
      std::copy(from + i, from + band.rows, to + i * band.depth);
  }
}

void MultiplyStrip(const Product& strip, const float* panels) {
  const int64_t tiles = DivideUp(strip.columns, kTileColumns);
  const int64_t lines = strip.left.column_step == 1 ? strip.depth / 16 + 1 : 0;
  const int64_t per_tile = DivideUp(lines, tiles);
  const float* next = strip.left.From(kTileRows, 0).data;
  for (int64_t j = 0; j < strip.columns; j += kTileColumns) {
    // The next strip's rows are too short for the processor to foresee.
    for (int64_t line = 0; line < per_tile; ++line, next += 16) {
      for (int64_t i = 0; i < kTileRows; ++i)
        __builtin_prefetch(next + i * strip.left.row_step, 0, 2);
    }
    Product tile =
        PartOf(strip, {0, strip.rows}, Next(j, kTileColumns, strip.columns));
    tile.right = {panels + j * strip.depth, kTileColumns};
    MultiplyAnyTile(tile);
  }
}

void MultiplyBlock(const Product& block) {
  const bool packs_left = block.left.column_step != 1;
  const Scratch panels(kBlockDepth * kBlockColumns);
  const Scratch strips(kBlockDepth * kBandRows);
  PackRight(block, panels.get());
  const Range columns = {0, block.columns};
  for (int64_t first = 0; first < block.rows; first += kBandRows) {
    const Product band =
        PartOf(block, Next(first, kBandRows, block.rows), columns);
    if (packs_left) PackLeft(band, strips.get());
    for (int64_t i = 0; i < band.rows; i += kTileRows) {
      Product strip = PartOf(band, Next(i, kTileRows, band.rows), columns);
      if (packs_left)
        strip.left = {strips.get() + i * band.depth, 1, kTileRows};
      MultiplyStrip(strip, panels.get());
    }
  }
}

}  // namespace

void CopyPadded(Strided from, int64_t rows, int64_t columns, float* to,
                int64_t step) {
  if (from.column_step != 1) {
    CopyTransposed(from, rows, columns, to, step);
    return;
  }
  for (int64_t i = 0; i < rows; ++i) {
    const float* const row = from.From(i, 0).data;
    Sweep(columns, [&](Lanes at) {
      __builtin_prefetch(row + 8 * from.row_step + at.first);
      Store(to + i * step + at.first, at.Read(row));
    });
  }
}

void MultiplyInPlace(const Product& product) {
  for (int64_t j = 0; j < product.columns; j += kTileColumns) {
    for (int64_t i = 0; i < product.rows; i += kTileRows) {
      MultiplyAnyTile(PartOf(product, Next(i, kTileRows, product.rows),
                             Next(j, kTileColumns, product.columns)));
    }
  }
}

void MultiplyOnThisThread(const Product& product) {
  const int64_t across = DivideUp(product.columns, kBlockColumns);
  const int64_t deep = DivideUp(product.depth, kBlockDepth);
  for (int64_t j = 0; j < across; ++j) {
    const Product columns =
        PartOf(product, {0, product.rows},
               Share(product.columns, across, j, kTileColumns));
    for (int64_t k = 0; k < deep; ++k) {
      const Range depth = Share(product.depth, deep, k, 16);
      Product block = columns;
      block.depth = depth.size();
      block.left = columns.left.From(0, depth.begin);
      block.right = columns.right.From(depth.begin, 0);
      if (k > 0) {
        block.start = block.result;
        block.start_step = block.result_step;
      }
      MultiplyBlock(block);
    }
  }
}

void Multiply(const Product& product) {
  const int64_t threads =
      ThreadsFor(product.rows * product.columns * product.depth / kLanes);
  // The grid in which the slowest thread has the least to sum and to copy.
  const auto cost = [&](int64_t down) {
    constexpr int64_t kCopy = 24;
    const int64_t rows = DivideUp(product.rows, down * kTileRows) * kTileRows;
    const int64_t columns =
        DivideUp(product.columns, threads / down * kLanes) * kLanes;
    return (rows + kCopy) * (columns + kCopy);
  };
  int64_t down = 1;
  for (int64_t other = 2; other <= threads; ++other) {
    if (cost(other) < cost(down)) down = other;
  }
  const int64_t across = threads / down;
  RunTasks(down * across, [&](int64_t task) {
    const Product part =
        PartOf(product, Share(product.rows, down, task / across, kTileRows),
               Share(product.columns, across, task % across, kLanes));
    if (part.rows > 0 && part.columns > 0) MultiplyOnThisThread(part);
  });
}

}  // namespace vla::kernels::VLA_ISA

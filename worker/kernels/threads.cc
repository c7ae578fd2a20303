#include "worker/kernels/threads.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <array>
#include <vector>

namespace vla::kernels {
namespace {

struct alignas(64) CacheLine {
  static constexpr int64_t kFloats = 16;
  std::array<float, kFloats> floats;
};

thread_local std::vector<std::vector<CacheLine>> scratch_stack;
thread_local size_t scratch_depth = 0;

}  // namespace

Range Share(int64_t size, int64_t parts, int64_t part, int64_t unit) {
  const int64_t units = DivideUp(size, unit);
  return {std::min(size, units * part / parts * unit),
          std::min(size, units * (part + 1) / parts * unit)};
}

int64_t ThreadsFor(int64_t instructions) {
  constexpr int64_t kWorthAThread = 30'000;
  return std::clamp<int64_t>(instructions / kWorthAThread, 1,
                             at::get_num_threads());
}

void RunTasks(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (count == 1) {
    task(0);
    return;
  }
  // Sets up OpenMP for a thread that has not used it yet.
  at::internal::lazy_init_num_threads();
#pragma omp parallel for schedule(dynamic)
  for (int64_t i = 0; i < count; ++i) task(i);
}

void ForShares(int64_t size, int64_t cost,
               absl::FunctionRef<void(Range)> task) {
  const int64_t parts = std::min(size, ThreadsFor(size * cost));
  RunTasks(parts, [&](int64_t part) { task(Share(size, parts, part)); });
}

void SumOfParts(int64_t parts, int64_t size, float* sum,
                absl::FunctionRef<void(float* const*)> fill) {
  const Scratch others((parts - 1) * size);
  std::vector<float*> rows(parts);
  rows[0] = sum;
  for (int64_t i = 1; i < parts; ++i) rows[i] = others.get() + (i - 1) * size;
  fill(rows.data());
  ForShares(size, parts - 1, [&](Range own) {
    for (int64_t i = 1; i < parts; ++i) {
      std::transform(sum + own.begin, sum + own.end, rows[i] + own.begin,
                     sum + own.begin, std::plus());
    }
  });
}

Scratch::Scratch(int64_t floats) {
  if (scratch_stack.size() == scratch_depth) scratch_stack.emplace_back();
  std::vector<CacheLine>& lines = scratch_stack[scratch_depth];
  const int64_t needed = DivideUp(floats, CacheLine::kFloats);
  if (std::ssize(lines) < needed) lines = std::vector<CacheLine>(needed);
  data_ = reinterpret_cast<float*>(lines.data());
  ++scratch_depth;
}

Scratch::~Scratch() { --scratch_depth; }

}  // namespace vla::kernels

#ifndef VLA_WORKER_DATA_PARALLEL_H_
#define VLA_WORKER_DATA_PARALLEL_H_

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace vla {

// Every rank of a host opens its data at once.
inline constexpr size_t kMaxThreads = 8;

// Calls `work` for 0 to count - 1 on a few threads, in no particular order.
inline void ParallelFor(size_t count, absl::FunctionRef<void(size_t)> work,
                        size_t max_threads = kMaxThreads) {
  static const size_t cores = std::thread::hardware_concurrency();
  const auto threads = std::min<size_t>({count, max_threads, cores});
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < threads; ++i)
    helpers.push_back(std::async(std::launch::async, run));
  run();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace vla

#endif  // VLA_WORKER_DATA_PARALLEL_H_

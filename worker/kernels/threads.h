// How the routines share out work, and where they keep what is half done.
#ifndef VLA_WORKER_KERNELS_THREADS_H_
#define VLA_WORKER_KERNELS_THREADS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace vla::kernels {

inline int64_t DivideUp(int64_t size, int64_t unit) {
  return (size + unit - 1) / unit;
}

struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

// Part `part` of [0, size), cut into `parts` at multiples of `unit`.
Range Share(int64_t size, int64_t parts, int64_t part, int64_t unit = 1);

// How many threads are worth waking for about so many vector instructions.
int64_t ThreadsFor(int64_t instructions);

// Calls `task` with each number below `count`, on LibTorch's threads. It must
// not throw.
void RunTasks(int64_t count, absl::FunctionRef<void(int64_t)> task);

// Gives each thread a share of [0, size), whose items cost so many
// instructions.
void ForShares(int64_t size, int64_t cost, absl::FunctionRef<void(Range)> task);

// Has each of `parts` fill a row of `size` floats, and leaves their sum in
// `sum`. `fill` gets the rows' addresses by their numbers.
void SumOfParts(int64_t parts, int64_t size, float* sum,
                absl::FunctionRef<void(float* const*)> fill);

// Aligned memory that is not cleared. It comes from a stack of the thread's,
// which is kept for the next.
class Scratch {
 public:
  explicit Scratch(int64_t floats);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  float* get() const { return data_; }

 private:
  float* data_;
};

}  // namespace vla::kernels

#endif  // VLA_WORKER_KERNELS_THREADS_H_

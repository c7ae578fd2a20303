#ifndef VLA_WORKER_TRAIN_TRACE_SUMMARY_H_
#define VLA_WORKER_TRAIN_TRACE_SUMMARY_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "proto/progress.pb.h"

namespace vla {

// One call on a thread of the host, or one kernel on a GPU.
struct TraceSpan {
  std::string name;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  uint64_t thread = 0;
  bool on_gpu = false;
};

// Adds up the spans of each name, less the calls inside them on the same
// thread. Returns up to `most` of the host's and as many of the GPU's,
// costliest first.
std::vector<v1::Profile::Operation> CostliestOperations(
    std::vector<TraceSpan> spans, size_t most);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_TRACE_SUMMARY_H_

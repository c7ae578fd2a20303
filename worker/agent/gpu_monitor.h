#ifndef VLA_WORKER_AGENT_GPU_MONITOR_H_
#define VLA_WORKER_AGENT_GPU_MONITOR_H_

#include <functional>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "proto/worker.pb.h"

namespace vla {

// Asks nvidia-smi how busy the host's GPUs are, on a thread of its own, since
// that can take seconds. Does nothing on a host that has none.
class GpuMonitor {
 public:
  explicit GpuMonitor(std::function<void(std::vector<v1::GpuUse>)> sink);
  ~GpuMonitor() { stopping_.Notify(); }

 private:
  absl::Notification stopping_;
  std::jthread thread_;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_GPU_MONITOR_H_

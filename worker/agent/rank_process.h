#ifndef VLA_WORKER_AGENT_RANK_PROCESS_H_
#define VLA_WORKER_AGENT_RANK_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "common/base/message_socket.h"
#include "common/base/process.h"
#include "proto/worker.pb.h"
#include "worker/agent/log_splitter.h"
#include "worker/agent/stall_watch.h"

namespace vla {

// One vla-rank or vla-command process, from its start to the report of its
// exit. No call blocks. Start it from a thread that lives as long as the
// worker, since the kernel kills it when that thread ends.
class RankProcess {
 public:
  using Sink = std::function<void(v1::RankReport)>;

  // `gpu_uuids` are the GPUs that it may see.
  static absl::StatusOr<std::unique_ptr<RankProcess>> Start(
      const v1::RankOrders& orders, const std::vector<std::string>& gpu_uuids,
      Sink sink);
  RankProcess(pid_t pid, MessageSocket socket, Descriptor output,
              v1::RankOrders orders, Sink sink);
  // Kills the process, and waits for it.
  ~RankProcess();

  // Passes the assignment on if it has changed.
  void Update(const v1::Assignment& assignment);
  void Kill();
  // The worker got SIGTERM. Slurm sends that to ranks too, and it is no fault
  // of one that was too young to catch it.
  void ExpectTermination() { terminating_ = true; }
  // An evaluation that shares the slot does only while it dies, with memory
  // that the next rank may need.
  bool HoldsSlot() const { return killed_ || !IsShared(); }

  // Those to poll(2) for input.
  std::vector<int> Descriptors() const;
  // Reports what the process has sent or written. False once it has reported
  // the exit, which follows all else. It kills a process that hangs, so call
  // it at least twice a second.
  bool Pump();

 private:
  bool IsShared() const { return orders_.assignment().evaluation().shared(); }
  bool RunsCommand() const { return orders_.assignment().job().has_command(); }
  // Each is false once there is nothing to read for now.
  bool ReadMessage();
  bool ReadOutput();
  void CheckHealth();
  void ReportLines(const std::vector<std::string>& lines);
  void ReportExit(const ExitStatus& status);

  pid_t pid_;
  std::optional<MessageSocket> socket_;
  Descriptor output_;
  v1::RankOrders orders_;
  Sink sink_;

  StallWatch stalls_;
  absl::Time last_pump_ = absl::Now();
  // The kernel's count, as it was while the process still lived.
  int64_t oom_kills_;
  LogSplitter splitter_;
  std::string last_line_;
  std::optional<v1::RankFailure> failure_;
  bool killed_ = false;
  bool terminating_ = false;
  absl::Time given_up_at_ = absl::InfiniteFuture();
  bool exited_ = false;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_RANK_PROCESS_H_

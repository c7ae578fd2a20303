#ifndef VLA_WORKER_AGENT_AGENT_H_
#define VLA_WORKER_AGENT_AGENT_H_

#include <atomic>
#include <chrono>
#include <csignal>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/job/janitor.h"
#include "worker/agent/coordinator_link.h"
#include "worker/agent/gpu_monitor.h"
#include "worker/agent/rank_process.h"
#include "worker/tensorboard/recorder.h"

namespace vla {

// Makes the processes on this host match the coordinator's last orders. While
// there is no coordinator, they simply go on.
class Agent {
 public:
  // Call it before any thread starts, and give its result to the constructor.
  static sigset_t BlockItsSignals();

  // `grace` is how long it stays after SIGTERM, for its jobs to save, and
  // `patience` how long with no coordinator and nothing to do.
  Agent(CoordinatorLink::Finder find_coordinator, v1::WorkerIdentity identity,
        v1::HostCache cache, absl::Duration grace, absl::Duration patience,
        const sigset_t& signals);

  // Returns after SIGTERM or SIGINT, once the jobs have saved and stopped. A
  // further SIGINT does not wait for them. Fails if the coordinator turns it
  // away for good.
  absl::Status Run();

  // For probes, from any thread. Health does not depend on the coordinator,
  // since ending a worker that has lost it would end its training too.
  absl::Status CheckHealthy() const;
  absl::Status CheckReady() const;

 private:
  struct Attempt {
    explicit Attempt(const v1::Assignment& assignment)
        : job_id(assignment.job_id()),
          evaluation(assignment.evaluation().id()),
          number(assignment.attempt()) {}
    auto operator<=>(const Attempt&) const = default;

    std::string job_id;
    // 0 for training.
    int64_t evaluation;
    int number;
  };
  struct Rank {
    Attempt attempt;
    int slot;
    std::unique_ptr<RankProcess> process;
  };

  void WaitForNews();
  void ReadSignals();
  void Converge();
  const v1::Assignment* Ordered(const Attempt& attempt) const;
  bool SlotsAreFree(const v1::Assignment& assignment) const;
  absl::Status MayRun(const v1::Assignment& assignment) const;
  void Launch(const v1::Assignment& assignment);
  bool MayLeave() const;
  absl::Status CheckPatience();

  const v1::WorkerIdentity identity_;
  const v1::HostCache cache_;
  absl::Duration grace_;
  const absl::Duration patience_;
  const Descriptor signals_;
  const Descriptor wake_;
  CoordinatorLink link_;
  Janitor janitor_;
  GpuMonitor gpu_monitor_;
  tensorboard::Recorder recorder_;

  v1::WorkerOrders orders_;
  // Remembered for as long as they are ordered, so that none runs twice.
  std::set<Attempt> launched_;
  std::list<Rank> ranks_;
  // With no coordinator, and nothing to do or to tell.
  std::optional<absl::Time> alone_since_;
  std::optional<absl::Time> leaving_since_;
  // When it began to leave, which makes a coordinator worth waiting for.
  bool had_work_ = false;

  using Clock = std::chrono::steady_clock;
  // When Run() last woke, or max() while it waits for news.
  std::atomic<Clock::time_point> busy_since_ = Clock::time_point::max();
  std::atomic<bool> leaving_ = false;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_AGENT_H_

#ifndef VLA_SERVER_CORE_COORDINATOR_H_
#define VLA_SERVER_CORE_COORDINATOR_H_

#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/job/job_state.h"
#include "server/core/job_machine.h"
#include "server/core/worker_pool.h"

namespace vla {

// All of the coordinator's decisions, as a state machine with no threads,
// clock, randomness, network or disk. Its owner repeats:
//
//   core.Tick(now);
//   ...any number of inputs...
//   Effects effects = core.TakeEffects();
//   ...store them, then answer, and send OrdersFor() the workers named...
//
// A core made from what was stored goes on where this one stopped.
// Not thread-safe.
class Coordinator {
 public:
  Coordinator(Snapshot snapshot, int64_t now_ms);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  void Tick(int64_t now_ms);
  Effects TakeEffects();

  // From clients.

  // Returns the job's id: `new_id`, unless the request is a repeat.
  // REQUIRES: no job has `new_id`.
  absl::StatusOr<std::string> Submit(const v1::SubmitJobRequest& request,
                                     const std::string& new_id,
                                     const std::string& default_output_dir,
                                     const std::string& owner = kOwner);
  // By id, or by a name that only one job has. Valid until TakeEffects().
  absl::StatusOr<JobMachine*> FindJob(const std::string& reference);
  absl::StatusOr<const JobMachine*> FindJob(const std::string& reference) const;
  // Returns notes for the user. REQUIRES: `given` has passed CheckJob().
  absl::StatusOr<std::vector<std::string>> Resume(JobMachine& job,
                                                  const v1::Job& given);
  // Refuses if another job names a path in this one's folder, or has yet to
  // start from it.
  absl::Status Remove(JobMachine& job);
  absl::StatusOr<v1::WorkerStatus> Drain(const v1::DrainWorkerRequest& request);

  // The worker takes no more work, and its jobs save and move. `how` follows
  // "worker NAME is".
  void Retire(const std::string& worker, std::string_view how);

  // From workers.

  // Refuses a second process under the name of one that is connected.
  absl::Status Connect(const v1::WorkerIdentity& identity);
  // These REQUIRE that `worker` is connected. A report that it has had before
  // is ignored.
  void Report(const std::string& worker, const v1::WorkerReport& report);
  void ReportGpus(const std::string& worker, std::vector<v1::GpuUse> gpus) {
    workers_.SetGpus(worker, std::move(gpus));
  }
  void Disconnect(const std::string& worker);

  // About the Slurm pool, in pool_need.cc. These REQUIRE that there is one.

  PoolNeed NeedOfPool() const;
  // Folders that no worker will delete, since an allocation's never returns.
  v1::WorkerOrders OrphanedDeletions() const;
  void SetPoolNews(std::vector<v1::Allocation> allocations, std::string error);

  // State, as of the last TakeEffects().

  v1::WorkerOrders OrdersFor(const std::string& worker) const;
  bool IsLeaving(const std::string& worker) const;
  // In the order of submission.
  auto jobs() const { return std::views::values(jobs_); }
  // Those that are present, and those that were lost in the last day.
  std::vector<v1::WorkerStatus> Workers() const;
  // Null if there is none.
  const NodePool* pool() const { return pool_ ? &*pool_ : nullptr; }

 private:
  // By descending priority, then by submission or resume.
  using Claim = std::pair<int64_t, int64_t>;
  using JobOrder = std::map<Claim, JobMachine*>;
  struct Entry {
    JobMachine* job;
    Claim claim = {};
    // Those that have orders about it.
    std::set<std::string> workers = {};
    // The other jobs' checkpoints that it holds, by id and step.
    std::vector<std::pair<std::string, int64_t>> held = {};
  };

  JobMachine& AddJob(v1::JobRecord&& record,
                     std::vector<v1::Checkpoint>&& checkpoints,
                     const std::vector<v1::EvaluationRecord>& evaluations);
  // Brings the orders of jobs, and their links to workers, up to date.
  void Index(JobMachine& job);
  void SettleChangedJobs();
  void RemoveWorker(const std::string& name);
  void Weigh(const Journal::Blame& blame);

  // In origins.cc. A reference among `earlier` keeps its checkpoint.
  absl::StatusOr<Origins> FindOrigins(const v1::Job& job,
                                      const Origins& earlier) const;
  void HoldOrigins(const JobMachine& job);
  absl::Status CheckNobodyStartsFrom(const JobMachine& job) const;

  // In occupancy.cc.
  std::vector<JobMachine*> JobsOn(const std::string& worker) const;
  std::vector<const v1::EvaluationRecord*> EvaluationsOn(
      const std::string& worker) const;
  std::vector<std::string> SlotJobs(const v1::WorkerIdentity& identity) const;
  std::vector<WorkerRoom> Rooms() const;
  std::vector<EvaluationHost> EvaluationHosts() const;
  v1::WorkerStatus StatusOf(const v1::WorkerRecord& record) const;

  bool EvaluationsLackWorker() const;

  void ScheduleGangs();
  void ScheduleEvaluations();

  Journal journal_;
  WorkerPool workers_;
  std::optional<NodePool> pool_;

  // By sequence.
  std::map<int64_t, JobMachine> jobs_;
  int64_t last_sequence_ = 0;
  absl::flat_hash_map<std::string, Entry> jobs_by_id_;
  // By owner and submission key.
  absl::flat_hash_map<std::pair<std::string, std::string>, JobMachine*>
      jobs_by_key_;
  // Those that want slots or have them.
  JobOrder contending_;
  // Those with evaluations that have not ended.
  JobOrder evaluating_;
  std::optional<int64_t> schedule_at_ms_;

  std::map<std::string, std::set<std::string>> jobs_of_worker_;
  std::set<std::string> workers_to_order_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_COORDINATOR_H_

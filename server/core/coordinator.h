#ifndef VLA_SERVER_CORE_COORDINATOR_H_
#define VLA_SERVER_CORE_COORDINATOR_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/core/job_machine.h"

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
  // How long a worker may stay away before its ranks count as lost.
  static constexpr int64_t kWorkerTimeoutMs = 10'000;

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
                                     const std::string& default_output_dir);
  // By id, or by a name that only one job has.
  absl::StatusOr<JobMachine*> FindJob(const std::string& reference);
  absl::StatusOr<const JobMachine*> FindJob(const std::string& reference) const;

  // From workers.

  // Refuses a second process under the name of one that is connected.
  absl::Status Connect(const v1::WorkerIdentity& identity);
  // Ignores a report that it has had before. REQUIRES: `worker` is connected.
  void Report(const std::string& worker, const v1::WorkerReport& report);
  // REQUIRES: `worker` is connected.
  void Disconnect(const std::string& worker);

  // State, as of the last TakeEffects().

  v1::WorkerOrders OrdersFor(const std::string& worker) const;
  // In the order of submission.
  const std::deque<JobMachine>& jobs() const { return jobs_; }
  std::vector<v1::WorkerStatus> Workers() const;

 private:
  struct Worker {
    bool TakesWork() const { return !lost_at_ms && !record.leaving(); }

    v1::WorkerRecord record;
    // Set while it is disconnected.
    std::optional<int64_t> lost_at_ms;
  };

  JobMachine& AddJob(v1::JobRecord record,
                     std::vector<v1::Checkpoint> checkpoints,
                     const std::vector<v1::EvaluationRecord>& evaluations);
  // Brings the queue and the links between jobs and workers up to date.
  void Index(JobMachine& job);
  std::vector<JobMachine*> JobsOn(const std::string& worker) const;
  std::vector<const v1::EvaluationRecord*> EvaluationsOn(
      const std::string& worker) const;
  std::vector<std::string> SlotJobs(const Worker& worker) const;
  std::vector<WorkerRoom> Rooms() const;
  void RemoveWorker(const std::string& name);
  void ScheduleJobs();
  std::vector<EvaluationHost> EvaluationHosts() const;
  void ScheduleEvaluations();

  Journal journal_;

  std::deque<JobMachine> jobs_;
  absl::flat_hash_map<std::string, JobMachine*> jobs_by_id_;
  absl::flat_hash_map<std::string, JobMachine*> jobs_by_key_;
  // By descending priority, then by submission.
  using JobOrder = std::map<std::pair<int64_t, int64_t>, JobMachine*>;
  // Those with evaluations that have not ended.
  JobOrder evaluating_;
  JobOrder queue_;
  // When the job at its head may start.
  std::optional<int64_t> schedule_at_ms_;

  std::map<std::string, Worker> workers_;
  std::map<std::string, std::set<std::string>> workers_of_job_;
  std::map<std::string, std::set<std::string>> jobs_of_worker_;
  std::set<std::string> changed_workers_;
  std::set<std::string> workers_to_order_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_COORDINATOR_H_

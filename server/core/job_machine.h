#ifndef VLA_SERVER_CORE_JOB_MACHINE_H_
#define VLA_SERVER_CORE_JOB_MACHINE_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/checkpoint_shelf.h"
#include "server/core/evaluation_queue.h"
#include "server/core/job_ledger.h"
#include "server/core/placement.h"

namespace vla {

using Origins = google::protobuf::RepeatedPtrField<v1::JobRecord::Origin>;

// The life of one job: its attempts and its progress.
//
//   queued ──▶ running ──▶ succeeded | failed | cancelled | paused
//     ▲          │  ▲                       │
//     │          ▼  │                       │
//     │       restarting                    │
//     └────────────── resume ───────────────┘
//
// A job has at most one gang, and ends or starts another only when every
// process of that gang is known to be gone. Unless it fails, it also waits for
// the evaluations that it scheduled, with its slots given back.
class JobMachine {
 public:
  // How long ranks get to save when the job is cancelled, and when it is to go
  // on. Workers kill a rank that hangs much sooner.
  static constexpr int64_t kCancelGraceMs = 30'000;
  static constexpr int64_t kStopGraceMs = 3'600'000;
  // How long a rank that lost its peer waits for the peer's own story.
  static constexpr int64_t kBlameGraceMs = 1'000;

  // `journal` outlives the machine.
  JobMachine(v1::JobRecord record, std::vector<v1::Checkpoint> checkpoints,
             const std::vector<v1::EvaluationRecord>& evaluations,
             Journal& journal);
  JobMachine(const JobMachine&) = delete;
  JobMachine& operator=(const JobMachine&) = delete;

  const v1::JobRecord& record() const { return ledger_.record(); }
  const v1::JobStatus& status() const { return ledger_.status(); }
  const std::string& id() const { return status().id(); }
  // With `evaluations`, which are stored apart.
  v1::JobStatus FullStatus() const;

  const CheckpointShelf& shelf() const { return shelf_; }
  CheckpointShelf& shelf() { return shelf_; }
  const EvaluationQueue& evaluations() const { return evaluations_; }
  EvaluationQueue& evaluations() { return evaluations_; }

  bool WantsSlots() const;
  bool IsStopping() const { return gang().goal() != v1::Assignment::GOAL_RUN; }
  // In the current attempt.
  bool HasStepped() const {
    return gang().training() && status().has_last_step();
  }
  // Even if it has ended, since it may be resumed.
  bool NeedsOrigins() const {
    return shelf_.all().empty() && !status().removing();
  }
  // Those that have orders about this job.
  std::set<std::string> Workers() const;
  void AddOrders(const std::string& worker, v1::WorkerOrders& orders) const;

  void Announce(std::string_view kind, std::string_view message) {
    ledger_.Announce(kind, message);
  }

  // REQUIRES: WantsSlots().
  void Start(const Placement& placement);
  void Wait(const std::string& reason);
  void Fail(const std::string& error);
  // The gang saves and stops, and the job waits for slots again. Unless it is
  // stopping already, this is announced as an event of that kind.
  void Displace(std::string_view kind, std::string_view why);
  void Grow(int ranks);
  // Notes that its failures have put the worker in quarantine.
  void Accuse(const std::string& worker, int64_t until_ms);

  // Ignores a report from any but a live rank of the current attempt.
  void OnReport(const std::string& worker, int64_t time_ms,
                const v1::RankReport& report);
  void OnDeleted(const v1::WorkerReport::Deleted& deleted);
  void OnWorkerLeaving(const std::string& worker, std::string_view how);
  void OnWorkerLost(const std::string& worker);
  void OnTick();

  // From users. These are in job_commands.cc.
  absl::Status Cancel();
  absl::Status Pause();
  // Returns notes for the user. The job queues as if it were number `sequence`.
  // REQUIRES: `given` has passed CheckJob().
  absl::StatusOr<std::vector<std::string>> Resume(const v1::Job& given,
                                                  Origins origins,
                                                  int64_t sequence);
  // Has `worker` delete the job's folder, in place of any that was asked
  // before.
  absl::Status Remove(const std::string& worker);
  // In job_profiles.cc. The status has the order until it has the answer. To
  // repeat an order that is open changes nothing.
  absl::Status OrderProfile(int steps, int rank);
  // Nothing is left but its record.
  bool IsRemoved() const {
    return status().removing() && record().paths_to_delete().empty();
  }

  // Draws the conclusions from all that has changed. Call it before storing.
  void Settle(bool storage_worker_is_there);

 private:
  v1::Gang& EditGang() { return *ledger_.Edit().mutable_gang(); }
  const v1::Gang& gang() const { return record().gang(); }
  bool RunsCommand() const { return status().job().has_command(); }
  bool RunsOn(const std::string& worker) const;
  bool ReachedLastStep() const;

  void GiveUpPath(const std::string& path);
  void OnPid(int rank, int pid);

  // In job_progress.cc.
  static std::string DescribeOrigin(int64_t checkpoint_step);
  void OnStart(const v1::TrainingStart& start);
  void OnStep(const v1::Step& step, int64_t time_ms);
  // Returns how many steps it is ahead of the job, unless it does not count.
  std::optional<int64_t> AdmitStep(const v1::Step& step);
  void OnCheckpoint(const v1::Checkpoint& checkpoint);
  void OnTrainersCheckpoint(const v1::Checkpoint& checkpoint);

  void OnExit(int rank, const v1::RankReport::Exit& exit);
  void OnProfile(const v1::Profile& profile);
  // Answers an open order with an error, as the attempt ends.
  void GiveUpProfile();

  void StopGang(int64_t grace_ms = kStopGraceMs);
  void KillGangAt(int64_t time_ms);
  void ListLiveRanks();
  void SettleGang();
  // Decides what follows the attempt, and returns its outcome in a word.
  std::string Conclude(const v1::Gang& ended);
  void EnterPause();
  void AccountTime();
  void FinishAfterTraining();
  void Finish(v1::JobState state, std::string_view message);

  JobLedger ledger_;
  CheckpointShelf shelf_;
  EvaluationQueue evaluations_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_JOB_MACHINE_H_

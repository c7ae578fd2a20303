#ifndef VLA_SERVER_CORE_JOB_MACHINE_H_
#define VLA_SERVER_CORE_JOB_MACHINE_H_

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/journal.h"
#include "server/core/placement.h"

namespace vla {

// The life of one job: its attempts, its progress and its checkpoints.
//
//   queued ──▶ running ──▶ succeeded | failed | cancelled
//                │  ▲
//                ▼  │
//             restarting
//
// A job has at most one gang, and ends or starts another only when every
// process of that gang is known to be gone.
class JobMachine {
 public:
  // How long ranks get to save when asked to stop.
  static constexpr int64_t kStopGraceMs = 30'000;
  // How long a rank that lost its peer waits for the peer's own story.
  static constexpr int64_t kBlameGraceMs = 1'000;

  // `journal` outlives the machine.
  JobMachine(v1::JobRecord record, std::vector<v1::Checkpoint> checkpoints,
             Journal& journal);

  const v1::JobRecord& record() const { return record_; }
  const v1::JobStatus& status() const { return record_.status(); }
  const std::string& id() const { return status().id(); }
  const std::vector<v1::Checkpoint>& checkpoints() const {
    return checkpoints_;
  }

  bool WantsSlots() const;
  // Those that have orders about this job.
  std::set<std::string> Workers() const;
  void AddOrders(const std::string& worker, v1::WorkerOrders& orders) const;

  void Announce(std::string_view kind, std::string_view message);

  // REQUIRES: WantsSlots().
  void Start(const Placement& placement);
  void Wait(const std::string& reason);
  void Fail(const std::string& error);

  // Ignores a report from any but a live rank of the current attempt.
  void OnReport(const std::string& worker, int64_t time_ms,
                const v1::RankReport& report);
  void OnDeleted(const v1::WorkerReport::Deleted& deleted);
  void OnWorkerLeaving(const std::string& worker);
  void OnWorkerLost(const std::string& worker);
  void OnTick();

  absl::Status Cancel();

  // Keeps a checkpoint, with step 0 the newest, from deletion until released.
  absl::StatusOr<v1::Checkpoint> Hold(int64_t step);
  void Release(int64_t step);

 private:
  // These mark the job as changed.
  v1::JobRecord& Edit();
  v1::JobStatus& EditStatus() { return *Edit().mutable_status(); }
  v1::Gang& EditGang() { return *Edit().mutable_gang(); }
  void Record(row::Change change);

  const v1::Gang& gang() const { return record_.gang(); }
  bool RunsOn(const std::string& worker) const;
  bool ReachedLastStep() const;

  void OnPid(int rank, int pid);
  void OnStart(const v1::TrainingStart& start);
  void OnStep(const v1::Step& step, int64_t time_ms);
  void OnCheckpoint(const v1::Checkpoint& checkpoint);
  void OnExit(int rank, const v1::RankReport::Exit& exit);

  void StopGang();
  void KillGangAt(int64_t time_ms);
  void ListLiveRanks();
  void SettleGang();
  // Decides what follows the attempt, and returns its outcome in a word.
  std::string Conclude(const v1::Gang& ended);
  void Finish(v1::JobState state, std::string_view message);

  void ApplyRetention();
  void DropCheckpoint(size_t index);

  v1::JobRecord record_;
  std::vector<v1::Checkpoint> checkpoints_;
  // Not stored: a hold ends with the call that asked for it.
  std::multiset<int64_t> held_steps_;
  Journal& journal_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_JOB_MACHINE_H_

#ifndef VLA_SERVER_CORE_EVALUATION_QUEUE_H_
#define VLA_SERVER_CORE_EVALUATION_QUEUE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/checkpoint_shelf.h"
#include "server/core/job_ledger.h"
#include "server/core/placement.h"

namespace vla {

// One job's evaluations, from being asked for to their results.
//
//   queued ◀──▶ running ──▶ succeeded | failed | cancelled
//      └──▶ skipped | cancelled
//
// A suite runs on one checkpoint at a time. Nothing that befalls an evaluation
// reaches training, but for a result that uses up the job's patience.
class EvaluationQueue {
 public:
  // Starts that may end in a crash.
  static constexpr int kMaxTries = 3;
  static constexpr int kMaxRequests = 64;

  // `records` are those that have not ended, and each suite's newest result.
  EvaluationQueue(const std::vector<v1::EvaluationRecord>& records,
                  const CheckpointShelf& shelf, JobLedger& ledger);

  // Those that have not ended, by id.
  const std::map<int64_t, v1::EvaluationRecord>& active() const {
    return active_;
  }
  // Each suite's result of the highest step, by name.
  const std::map<std::string, v1::Evaluation>& newest() const {
    return newest_;
  }
  std::vector<const v1::EvaluationRecord*> Running() const;
  bool HasScheduled() const;
  std::set<int64_t> StepsInUse() const;
  // The step that training must save for the requests, or 0.
  int64_t SaveWanted() const;
  void AddOrders(const std::string& worker, v1::WorkerOrders& orders) const;

  absl::StatusOr<v1::Evaluation> Request(const v1::EvaluationRequest& request);

  // Leaves one that has ended as it is.
  absl::Status Cancel(int64_t id);

  // The next of each suite that runs none.
  std::vector<const v1::EvaluationRecord*> Ready() const;
  // These two REQUIRE that it is Ready().
  void Start(int64_t id, const Seat& seat);
  void Refuse(int64_t id, std::string_view why);
  // A gang is starting in this slot. An evaluation on its GPU starts again
  // later, and one on its cores goes on at low priority.
  void Yield(const std::string& worker, int slot);

  // Ignores a report from any but the current start of a running evaluation.
  void OnReport(const std::string& worker, int64_t time_ms,
                const v1::RankReport& report);
  void OnWorkerLeaving(const std::string& worker);
  void OnWorkerLost(const std::string& worker);

  // Each is called once the shelf and the ledger have the news.
  void OnTrainingStart();
  void OnCheckpoint(const v1::Checkpoint& checkpoint);
  // Gives the requests for `latest` their checkpoint, if it is there or if no
  // newer one is coming.
  void BindRequests();
  // Spares those that somebody has asked for.
  void CancelScheduled(std::string_view why);

 private:
  using Record = v1::EvaluationRecord;

  // A copy, so that the caller may end them as it goes.
  std::vector<Record*> Active();
  std::vector<Record*> RunningOn(const std::string& worker);
  Record* Find(const std::string& suite, std::optional<int64_t> step);
  Record& FindOrAdd(const std::string& suite, std::optional<int64_t> step);
  static void Bind(Record& record, int64_t step);
  int64_t NextStep() const;
  void Schedule(const std::string& suite, int64_t step);
  void OnExit(Record& record, const v1::RankReport::Exit& exit);
  void Succeed(Record& record);
  void Cancel(Record& record, std::string_view why);
  void Requeue(Record& record);
  // `record` is gone after this.
  void End(Record& record, v1::Evaluation::State state, std::string_view error);
  void Store(const Record& record);

  std::map<int64_t, Record> active_;
  std::map<std::string, v1::Evaluation> newest_;
  const CheckpointShelf& shelf_;
  JobLedger& ledger_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_EVALUATION_QUEUE_H_

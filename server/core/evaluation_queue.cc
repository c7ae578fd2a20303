#include "server/core/evaluation_queue.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"
#include "common/job/results.h"
#include "common/job/suites.h"
#include "server/core/ranking.h"

namespace vla {
namespace {

using v1::Evaluation;

// Each holds a checkpoint, so at this many the disk is worth a warning.
constexpr int kLongBacklog = 8;

std::string Title(const Evaluation& evaluation) {
  return evaluation.has_step()
             ? absl::StrCat(evaluation.suite(), " at step ", evaluation.step())
             : evaluation.suite();
}

bool IsRunning(const v1::EvaluationRecord& record) {
  return record.evaluation().state() == Evaluation::STATE_RUNNING;
}

std::string DefaultSuite(const v1::EvaluationSettings& settings) {
  if (settings.has_best()) return settings.best().suite();
  return settings.suites().empty() ? "" : settings.suites(0).name();
}

}  // namespace

EvaluationQueue::EvaluationQueue(const std::vector<Record>& records,
                                 const CheckpointShelf& shelf,
                                 JobLedger& ledger)
    : shelf_(shelf), ledger_(ledger) {
  for (const Record& record : records) {
    const Evaluation& evaluation = record.evaluation();
    if (HasEnded(evaluation.state())) {
      newest_[evaluation.suite()] = evaluation;
    } else {
      active_[evaluation.id()] = record;
    }
  }
}

std::vector<v1::EvaluationRecord*> EvaluationQueue::Active() {
  std::vector<Record*> records;
  records.reserve(active_.size());
  for (auto& [id, record] : active_) records.push_back(&record);
  return records;
}

std::vector<v1::EvaluationRecord*> EvaluationQueue::RunningOn(
    const std::string& worker) {
  std::vector<Record*> records = Active();
  std::erase_if(records, [&](const Record* record) {
    return !IsRunning(*record) || record->evaluation().worker() != worker;
  });
  return records;
}

std::vector<const v1::EvaluationRecord*> EvaluationQueue::Running() const {
  std::vector<const Record*> records;
  for (const auto& [id, record] : active_) {
    if (IsRunning(record)) records.push_back(&record);
  }
  return records;
}

bool EvaluationQueue::HasScheduled() const {
  return std::ranges::any_of(active_, [](const auto& entry) {
    return entry.second.evaluation().scheduled();
  });
}

std::set<int64_t> EvaluationQueue::StepsInUse() const {
  std::set<int64_t> steps;
  for (const auto& [id, record] : active_) {
    if (record.evaluation().has_step())
      steps.insert(record.evaluation().step());
  }
  return steps;
}

int64_t EvaluationQueue::SaveWanted() const {
  int64_t step = 0;
  for (const auto& [id, record] : active_)
    step = std::max(step, record.least_step());
  return step;
}

void EvaluationQueue::AddOrders(const std::string& worker,
                                v1::WorkerOrders& orders) const {
  for (const auto& [id, record] : active_) {
    const Evaluation& evaluation = record.evaluation();
    if (!IsRunning(record) || evaluation.worker() != worker) continue;
    v1::Assignment& assignment = *orders.add_assignments();
    assignment.set_job_id(ledger_.status().id());
    assignment.set_attempt(record.attempt());
    *assignment.mutable_job() = ledger_.job();
    assignment.mutable_job()->mutable_resources()->set_device(
        record.on_gpu() ? v1::Resources::CUDA : v1::Resources::CPU);
    assignment.set_checkpoint_dir(ledger_.status().checkpoint_dir());
    assignment.set_owner(ledger_.status().owner());
    assignment.set_world_size(1);
    assignment.add_ranks()->set_slot(record.slot());
    if (record.stop() != Record::STOP_NONE)
      assignment.set_goal(v1::Assignment::GOAL_KILL);
    v1::Assignment::Evaluation& task = *assignment.mutable_evaluation();
    task.set_id(id);
    task.set_suite(evaluation.suite());
    task.set_folder(evaluation.folder());
    task.set_shared(evaluation.shared());
    // One that is being killed may have lost it.
    if (const v1::Checkpoint* checkpoint = shelf_.Find(evaluation.step()))
      *task.mutable_checkpoint() = *checkpoint;
  }
}

absl::StatusOr<Evaluation> EvaluationQueue::Request(
    const v1::EvaluationRequest& request) {
  VLA_RETURN_IF_ERROR(RequireModel(ledger_.job(), "be evaluated"));
  VLA_ASSIGN_OR_RETURN(
      const v1::Suite* suite,
      FindSuite(ledger_.job(), request.suite().empty()
                                   ? DefaultSuite(ledger_.job().evaluation())
                                   : request.suite()));
  v1::CheckpointChoice choice = request.checkpoint();
  if (!choice.has_best() && !choice.has_step()) choice.set_latest(true);
  const v1::JobRecord& job = ledger_.record();
  const bool save_is_coming =
      !HasEnded(job.status().state()) && !job.training_over() &&
      !job.status().removing() &&
      (shelf_.all().empty() ||
       (job.has_gang() && shelf_.all().back().step() < NextStep()));
  std::optional<int64_t> step;
  if (!choice.has_latest() || !save_is_coming) {
    VLA_ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint,
                         shelf_.Choose(choice));
    step = checkpoint.step();
  }
  if (Find(suite->name(), step) == nullptr &&
      std::ranges::count_if(active_, [](const auto& entry) {
        return entry.second.evaluation().requested();
      }) >= kMaxRequests) {
    return absl::ResourceExhaustedError(
        absl::StrCat("job ", job.status().id(), " has ", kMaxRequests,
                     " requests for evaluations open, which is the limit; ask "
                     "again when some have ended"));
  }
  Record& record = FindOrAdd(suite->name(), step);
  record.mutable_evaluation()->set_requested(true);
  Store(record);
  return record.evaluation();
}

v1::EvaluationRecord* EvaluationQueue::Find(const std::string& suite,
                                            std::optional<int64_t> step) {
  for (auto& [id, record] : active_) {
    const Evaluation& other = record.evaluation();
    if (other.suite() == suite && record.stop() != Record::STOP_FOR_GOOD &&
        (other.has_step() ? other.step() == step : !step)) {
      return &record;
    }
  }
  return nullptr;
}

v1::EvaluationRecord& EvaluationQueue::FindOrAdd(const std::string& suite,
                                                 std::optional<int64_t> step) {
  if (Record* found = Find(suite, step)) return *found;
  v1::EvaluationTally& tally = *ledger_.Edit().mutable_tally();
  tally.set_last_id(tally.last_id() + 1);
  Record& record = active_[tally.last_id()];
  Evaluation& evaluation = *record.mutable_evaluation();
  evaluation.set_id(tally.last_id());
  evaluation.set_suite(suite);
  evaluation.set_state(Evaluation::STATE_QUEUED);
  if (step) {
    Bind(record, *step);
  } else {
    record.set_least_step(NextStep());
  }
  return record;
}

int64_t EvaluationQueue::NextStep() const {
  const v1::JobStatus& status = ledger_.status();
  const bool done =
      status.total_steps() > 0 && status.step() >= status.total_steps();
  return status.step() + (done ? 0 : 1);
}

void EvaluationQueue::Bind(Record& record, int64_t step) {
  record.clear_least_step();
  record.mutable_evaluation()->set_step(step);
}

void EvaluationQueue::BindRequests() {
  const v1::JobRecord& job = ledger_.record();
  for (Record* record : Active()) {
    if (record->evaluation().has_step()) continue;
    if (shelf_.all().empty()) {
      if (HasEnded(job.status().state()))
        End(*record, Evaluation::STATE_CANCELLED,
            "the job ended with no checkpoint");
    } else if (const int64_t newest = shelf_.all().back().step();
               newest >= record->least_step() || !job.has_gang()) {
      Bind(*record, newest);
      Store(*record);
    }
  }
}

void EvaluationQueue::OnTrainingStart() {
  for (Record* record : Active()) {
    if (!record->evaluation().has_step()) {
      record->set_least_step(NextStep());
      Store(*record);
    } else if (shelf_.Find(record->evaluation().step()) == nullptr) {
      Cancel(*record, "its checkpoint is damaged");
    }
  }
}

void EvaluationQueue::OnCheckpoint(const v1::Checkpoint& checkpoint) {
  BindRequests();
  if (ledger_.record().cancel_requested() || ledger_.status().stopped_early())
    return;
  for (const std::string& suite : checkpoint.due_suites())
    Schedule(suite, checkpoint.step());
}

void EvaluationQueue::Schedule(const std::string& suite, int64_t step) {
  const bool decides = DecidesEarlyStop(ledger_.job(), suite);
  int backlog = 0;
  for (Record* record : Active()) {
    const Evaluation& older = record->evaluation();
    // That of step 0 is no periodic one.
    if (older.suite() != suite || IsRunning(*record) || older.requested() ||
        older.step() == 0 || older.step() >= step)
      continue;
    if (decides) {
      ++backlog;
    } else {
      End(*record, Evaluation::STATE_SKIPPED,
          absl::StrCat("step ", step, " came before its turn"));
    }
  }
  if (backlog == kLongBacklog) {
    ledger_.Announce(
        "warning",
        absl::StrCat(backlog, " evaluations of ", suite,
                     " are waiting, each with its checkpoint on disk, since "
                     "evaluation.best.patience skips none"));
  }
  Record& record = FindOrAdd(suite, step);
  record.mutable_evaluation()->set_scheduled(true);
  Store(record);
}

std::vector<const v1::EvaluationRecord*> EvaluationQueue::Ready() const {
  // Requests come first, but patience needs its results in the order of steps.
  const auto turn = [&](const Record* record) {
    const Evaluation& evaluation = record->evaluation();
    const bool in_order = evaluation.scheduled() &&
                          (!evaluation.requested() ||
                           DecidesEarlyStop(ledger_.job(), evaluation.suite()));
    return std::tuple(!IsRunning(*record), in_order,
                      in_order ? evaluation.step() : 0, evaluation.id());
  };
  std::vector<const Record*> records;
  for (const auto& [id, record] : active_) {
    if (record.evaluation().has_step()) records.push_back(&record);
  }
  std::ranges::sort(records, {}, turn);
  std::set<std::string_view> suites;
  std::vector<const Record*> ready;
  for (const Record* record : records) {
    if (suites.insert(record->evaluation().suite()).second &&
        !IsRunning(*record))
      ready.push_back(record);
  }
  return ready;
}

void EvaluationQueue::Start(int64_t id, const Seat& seat) {
  Record& record = active_.at(id);
  record.set_attempt(record.attempt() + 1);
  record.set_slot(seat.slot);
  record.set_on_gpu(seat.on_gpu);
  Evaluation& evaluation = *record.mutable_evaluation();
  evaluation.set_state(Evaluation::STATE_RUNNING);
  // An earlier start may still be writing, on a host that is cut off.
  evaluation.set_folder(absl::StrCat(
      ledger_.status().checkpoint_dir(), "/evaluations/", evaluation.suite(),
      "-step-", evaluation.step(), "-", id,
      record.attempt() > 1 ? absl::StrCat("-attempt-", record.attempt()) : ""));
  evaluation.set_worker(seat.worker);
  evaluation.set_shared(seat.shared);
  evaluation.set_started_ms(ledger_.now_ms());
  Store(record);
}

void EvaluationQueue::Refuse(int64_t id, std::string_view why) {
  End(active_.at(id), Evaluation::STATE_FAILED, why);
}

void EvaluationQueue::Yield(const std::string& worker, int slot) {
  for (Record* record : RunningOn(worker)) {
    if (record->slot() != slot || record->stop() != Record::STOP_NONE) continue;
    if (record->on_gpu()) {
      record->set_stop(Record::STOP_FOR_NOW);
    } else {
      record->mutable_evaluation()->set_shared(true);
    }
    Store(*record);
  }
}

void EvaluationQueue::OnReport(const std::string& worker, int64_t time_ms,
                               const v1::RankReport& report) {
  const auto found = active_.find(report.evaluation());
  if (found == active_.end()) return;
  Record& record = found->second;
  Evaluation& evaluation = *record.mutable_evaluation();
  if (!IsRunning(record) || evaluation.worker() != worker ||
      record.attempt() != report.attempt())
    return;
  if (report.has_pid()) {
    evaluation.set_pid(report.pid());
    Store(record);
  } else if (report.has_result()) {
    *evaluation.mutable_result() = report.result();
    Store(record);
  } else if (report.has_log_line()) {
    ledger_.RecordLog(time_ms, report);
  } else if (report.has_warning()) {
    ledger_.Announce("warning",
                     absl::StrCat(Title(evaluation), ": ", report.warning()));
  } else if (report.has_exit()) {
    OnExit(record, report.exit());
  }
}

void EvaluationQueue::OnExit(Record& record, const v1::RankReport::Exit& exit) {
  const Evaluation& evaluation = record.evaluation();
  if (record.stop() == Record::STOP_FOR_GOOD) {
    End(record, Evaluation::STATE_CANCELLED, std::string(evaluation.error()));
    return;
  }
  if (evaluation.has_result()) {
    Succeed(record);
    return;
  }
  if (record.stop() == Record::STOP_NONE) {
    record.set_failures(record.failures() + 1);
    std::string cause = exit.has_failure() ? exit.failure().message()
                                           : "it ended with no result";
    // Another host may lack the files or the programs that the job's own has.
    const bool hopeless =
        exit.failure().kind() == v1::RankFailure::KIND_PERMANENT &&
        (evaluation.worker() == ledger_.record().storage_worker() ||
         record.failures() > 1);
    if (hopeless || record.failures() >= kMaxTries) {
      End(record, Evaluation::STATE_FAILED, cause);
      return;
    }
    ledger_.Announce("warning", absl::StrCat(Title(evaluation),
                                             " starts again, after this on ",
                                             evaluation.worker(), ": ", cause));
  }
  Requeue(record);
}

void EvaluationQueue::Succeed(Record& record) {
  const bool had_stopped = ledger_.status().stopped_early();
  const Evaluation evaluation = record.evaluation();
  End(record, Evaluation::STATE_SUCCEEDED, "");
  Rank(evaluation, ledger_);
  if (had_stopped || !ledger_.status().stopped_early()) return;
  CancelScheduled("the job stopped early");
  if (!ledger_.status().has_best()) return;
  // For a job that stops early, the best checkpoint is the outcome.
  for (const v1::Suite& suite : ledger_.job().evaluation().suites()) {
    if (suite.at_end() && suite.name() != evaluation.suite())
      Schedule(suite.name(), ledger_.status().best().step());
  }
}

void EvaluationQueue::OnWorkerLeaving(const std::string& worker) {
  for (Record* record : RunningOn(worker)) {
    if (record->stop() != Record::STOP_NONE) continue;
    record->set_stop(Record::STOP_FOR_NOW);
    Store(*record);
  }
}

void EvaluationQueue::OnWorkerLost(const std::string& worker) {
  OnWorkerLeaving(worker);
  for (Record* record : RunningOn(worker)) OnExit(*record, {});
}

void EvaluationQueue::CancelScheduled(std::string_view why) {
  for (Record* record : Active()) {
    if (!record->evaluation().scheduled()) continue;
    if (record->evaluation().requested()) {
      record->mutable_evaluation()->set_scheduled(false);
      Store(*record);
    } else {
      Cancel(*record, why);
    }
  }
}

absl::Status EvaluationQueue::Cancel(int64_t id) {
  if (id < 1 || id > ledger_.record().tally().last_id()) {
    return absl::NotFoundError(
        absl::StrCat("there is no evaluation ", id, "; `vlactl evals ",
                     ledger_.status().id(), "` lists them"));
  }
  if (const auto found = active_.find(id); found != active_.end())
    Cancel(found->second, "somebody asked for that");
  return absl::OkStatus();
}

void EvaluationQueue::Cancel(Record& record, std::string_view why) {
  if (!IsRunning(record)) {
    End(record, Evaluation::STATE_CANCELLED, why);
    return;
  }
  record.set_stop(Record::STOP_FOR_GOOD);
  record.mutable_evaluation()->set_error(why);
  Store(record);
}

void EvaluationQueue::Requeue(Record& record) {
  record.clear_stop();
  record.mutable_evaluation()->clear_pid();
  record.mutable_evaluation()->set_state(Evaluation::STATE_QUEUED);
  Store(record);
}

void EvaluationQueue::End(Record& record, Evaluation::State state,
                          std::string_view error) {
  Evaluation& evaluation = *record.mutable_evaluation();
  evaluation.set_state(state);
  evaluation.set_error(error);
  evaluation.set_ended_ms(ledger_.now_ms());
  evaluation.clear_pid();
  if (state == Evaluation::STATE_SUCCEEDED) {
    ledger_.Announce("evaluation", absl::StrCat(Title(evaluation), ": ",
                                                Headline(evaluation.result())));
    Evaluation& newest = newest_[evaluation.suite()];
    if (std::pair(newest.step(), newest.id()) <
        std::pair(evaluation.step(), evaluation.id()))
      newest = evaluation;
  } else {
    evaluation.clear_result();
    if (state == Evaluation::STATE_FAILED)
      ledger_.EditStatus().set_failed_evaluations(
          ledger_.status().failed_evaluations() + 1);
    ledger_.Announce(
        "evaluation_" + StateName(state),
        absl::StrCat(Title(evaluation), " ", StateName(state), ": ", error));
  }
  Store(record);
  active_.erase(evaluation.id());
}

void EvaluationQueue::Store(const Record& record) {
  ledger_.Edit();
  ledger_.Record(record);
  ledger_.Reschedule();
}

}  // namespace vla

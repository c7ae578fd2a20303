#include "server/core/job_machine.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

using Member = v1::Gang::Member;

// How many damaged checkpoints a restart can step back over, plus one.
constexpr int kResumeCandidates = 8;

bool Explains(const v1::RankFailure& failure) {
  return !failure.message().empty() &&
         failure.kind() != v1::RankFailure::KIND_PEER_LOST;
}

std::string Origin(int64_t checkpoint_step) {
  return checkpoint_step == 0
             ? "the beginning"
             : absl::StrCat("the checkpoint of step ", checkpoint_step);
}

}  // namespace

JobMachine::JobMachine(v1::JobRecord record,
                       std::vector<v1::Checkpoint> checkpoints,
                       const std::vector<v1::EvaluationRecord>& evaluations,
                       Journal& journal)
    : ledger_(std::move(record), journal),
      shelf_(std::move(checkpoints), ledger_),
      evaluations_(evaluations, shelf_, ledger_) {}

v1::JobStatus JobMachine::FullStatus() const {
  v1::JobStatus full = status();
  for (const auto& [suite, evaluation] : evaluations_.newest())
    *full.add_evaluations() = evaluation;
  for (const v1::EvaluationRecord* record : evaluations_.Running())
    *full.add_evaluations() = record->evaluation();
  return full;
}

bool JobMachine::WantsSlots() const {
  return !HasEnded(status().state()) && !record().has_gang() &&
         !record().training_over();
}

bool JobMachine::RunsOn(const std::string& worker) const {
  return std::ranges::any_of(gang().members(), [&](const Member& member) {
    return member.worker() == worker && !member.exited();
  });
}

bool JobMachine::ReachedLastStep() const {
  return status().total_steps() > 0 &&
         status().checkpoint_step() >= status().total_steps();
}

std::set<std::string> JobMachine::Workers() const {
  std::set<std::string> workers;
  for (const Member& member : gang().members()) workers.insert(member.worker());
  if (!record().paths_to_delete().empty()) {
    workers.insert(record().storage_worker());
  }
  for (const v1::EvaluationRecord* running : evaluations_.Running())
    workers.insert(running->evaluation().worker());
  workers.erase("");
  return workers;
}

void JobMachine::AddOrders(const std::string& worker,
                           v1::WorkerOrders& orders) const {
  if (worker == record().storage_worker()) {
    for (const std::string& path : record().paths_to_delete()) {
      v1::WorkerOrders::Deletion& deletion = *orders.add_deletions();
      deletion.set_job_id(id());
      deletion.set_path(path);
    }
  }
  evaluations_.AddOrders(worker, orders);
  if (!RunsOn(worker)) return;
  v1::Assignment& assignment = *orders.add_assignments();
  assignment.set_job_id(id());
  assignment.set_attempt(status().attempt());
  *assignment.mutable_job() = status().job();
  assignment.set_world_size(gang().members_size());
  for (int rank = 0; rank < gang().members_size(); ++rank) {
    if (gang().members(rank).worker() != worker) continue;
    v1::Assignment::Rank& entry = *assignment.add_ranks();
    entry.set_rank(rank);
    entry.set_slot(gang().members(rank).slot());
  }
  assignment.set_checkpoint_dir(status().checkpoint_dir());
  *assignment.mutable_resume_from() = gang().resume_from();
  assignment.set_rendezvous(gang().rendezvous());
  assignment.set_goal(gang().goal());
  assignment.set_save_wanted(evaluations_.SaveWanted());
}

void JobMachine::Start(const Placement& placement) {
  v1::JobStatus& status = ledger_.EditStatus();
  status.set_attempt(status.attempt() + 1);
  status.clear_waiting_for();
  if (status.started_ms() == 0) status.set_started_ms(ledger_.now_ms());
  // Rounding depends on both, so every later attempt keeps them.
  v1::Resources& resources = *status.mutable_job()->mutable_resources();
  resources.set_device(placement.device);
  if (!resources.has_threads()) resources.set_threads(placement.cores);

  v1::Gang& gang = EditGang();
  gang.mutable_members()->Add(placement.members.begin(),
                              placement.members.end());
  for (const v1::Checkpoint& checkpoint :
       shelf_.all() | std::views::reverse |
           std::views::take(kResumeCandidates)) {
    *gang.add_resume_from() = checkpoint;
  }
  ledger_.Edit().set_storage_worker(gang.members(0).worker());

  ledger_.Record(row::BeginAttempt{status.attempt(), gang.members_size(),
                                   ledger_.now_ms()});
  std::set<std::string> hosts;
  for (const Member& member : gang.members()) hosts.insert(member.worker());
  if (!placement.explanation.empty()) Announce("notice", placement.explanation);
  Announce(
      "attempt_started",
      absl::StrCat("attempt ", status.attempt(), ": ",
                   Counted(gang.members_size(), "rank"), " on ",
                   absl::StrJoin(hosts, ", "), " (",
                   placement.device == v1::Resources::CUDA ? "cuda" : "cpu",
                   ", ", Counted(resources.threads(), "thread"), " each)"));
}

void JobMachine::Wait(const std::string& reason) {
  if (status().waiting_for() != reason)
    ledger_.EditStatus().set_waiting_for(reason);
}

void JobMachine::Fail(const std::string& error) {
  ledger_.EditStatus().set_error(error);
  Finish(v1::JOB_STATE_FAILED, error);
}

void JobMachine::Finish(v1::JobState state, std::string_view message) {
  v1::JobStatus& status = ledger_.EditStatus();
  status.set_state(state);
  status.set_ended_ms(ledger_.now_ms());
  status.clear_waiting_for();
  Announce(StateName(state), message);
  ledger_.Reschedule();
}

void JobMachine::OnReport(const std::string& worker, int64_t time_ms,
                          const v1::RankReport& report) {
  if (report.evaluation() != 0) {
    evaluations_.OnReport(worker, time_ms, report);
    return;
  }
  const int rank = report.rank();
  if (report.attempt() != status().attempt() || rank < 0 ||
      rank >= gang().members_size() || gang().members(rank).exited() ||
      gang().members(rank).worker() != worker) {
    return;
  }
  switch (report.kind_case()) {
    case v1::RankReport::kPid:
      OnPid(rank, report.pid());
      break;
    case v1::RankReport::kExit:
      OnExit(rank, report.exit());
      break;
    case v1::RankReport::kLogLine:
      ledger_.RecordLog(time_ms, report);
      break;
    case v1::RankReport::kRendezvous:
      EditGang().set_rendezvous(report.rendezvous());
      break;
    case v1::RankReport::kStart:
      OnStart(report.start());
      break;
    case v1::RankReport::kStep:
      OnStep(report.step(), time_ms);
      break;
    case v1::RankReport::kWriting:
      EditGang().add_unfinished_paths(report.writing());
      break;
    case v1::RankReport::kCheckpoint:
      OnCheckpoint(report.checkpoint());
      break;
    case v1::RankReport::kWarning:
      Announce("warning", report.warning());
      break;
    case v1::RankReport::kFailure:
    case v1::RankReport::kResult:
    case v1::RankReport::KIND_NOT_SET:
      break;
  }
}

void JobMachine::OnPid(int rank, int pid) {
  EditGang().mutable_members(rank)->set_pid(pid);
  ListLiveRanks();
  if (status().state() == v1::JOB_STATE_QUEUED &&
      status().ranks_size() == gang().members_size()) {
    ledger_.EditStatus().set_state(v1::JOB_STATE_RUNNING);
  }
}

void JobMachine::OnStart(const v1::TrainingStart& start) {
  EditGang().set_training(true);
  // The ranks passed over these as damaged.
  shelf_.DropAfter(start.step());
  ledger_.Record(row::Rewind{start.step()});
  v1::JobStatus& status = ledger_.EditStatus();
  if (gang().goal() != v1::Assignment::GOAL_KILL) {
    status.set_state(v1::JOB_STATE_RUNNING);
  }
  status.set_step(start.step());
  status.set_epoch(start.epoch());
  status.set_total_steps(start.total_steps());
  status.set_checkpoint_step(start.step());
  status.clear_last_step();
  Announce("training", status.attempt() == 1
                           ? start.summary()
                           : "training from " + Origin(start.step()));
  evaluations_.OnTrainingStart();
}

void JobMachine::OnStep(const v1::Step& step, int64_t time_ms) {
  if (!gang().training() || step.step() != status().step() + 1) return;
  ledger_.Record(row::AddStep{status().attempt(), time_ms, step});
  if (std::floor(step.epoch()) > std::floor(status().epoch())) {
    ledger_.Record(
        row::CloseEpoch{static_cast<int64_t>(step.epoch()), step.step()});
  }
  v1::JobStatus& status = ledger_.EditStatus();
  // An attempt's first step is slow, and says little about the rest.
  const auto seconds = step.values().find("step_seconds");
  if (status.has_last_step() && seconds != step.values().end()) {
    const double average = status.seconds_per_step();
    status.set_seconds_per_step(
        average == 0 ? seconds->second
                     : std::lerp(average, seconds->second, 0.05));
  }
  // The ranks now hold their memory, so evaluations may share their GPUs.
  if (!status.has_last_step()) ledger_.Reschedule();
  status.set_step(step.step());
  status.set_epoch(step.epoch());
  *status.mutable_last_step() = step;
}

void JobMachine::OnCheckpoint(const v1::Checkpoint& checkpoint) {
  EditGang().clear_unfinished_paths();
  if (!shelf_.all().empty() && checkpoint.step() <= shelf_.all().back().step())
    return;
  shelf_.Add(checkpoint);
  // Step 0 is saved for evaluations, and is no progress.
  if (checkpoint.step() > 0) ledger_.Edit().set_restarts_without_progress(0);
  evaluations_.OnCheckpoint(checkpoint);
}

void JobMachine::OnExit(int rank, const v1::RankReport::Exit& exit) {
  v1::Gang& gang = EditGang();
  gang.mutable_members(rank)->set_exited(true);
  if (exit.has_failure() && !Explains(gang.failure()) && !ReachedLastStep()) {
    v1::RankFailure failure = exit.failure();
    failure.set_message(absl::StrCat("rank ", rank, " on ",
                                     gang.members(rank).worker(), " ",
                                     failure.message()));
    if (Explains(failure)) {
      *gang.mutable_failure() = failure;
      Announce("rank_failed", failure.message());
      KillGangAt(ledger_.now_ms());
    } else if (!gang.has_failure()) {
      *gang.mutable_failure() = failure;
      KillGangAt(ledger_.now_ms() + kBlameGraceMs);
    }
  }
  SettleGang();
}

void JobMachine::OnDeleted(const v1::WorkerReport::Deleted& deleted) {
  auto& paths = *ledger_.Edit().mutable_paths_to_delete();
  const auto found = std::ranges::find(paths, deleted.path());
  if (found == paths.end()) return;
  paths.erase(found);
  if (!deleted.error().empty()) {
    Announce("warning", deleted.error() + ". It is not needed; delete it.");
  }
  SettleGang();
}

void JobMachine::OnWorkerLeaving(const std::string& worker) {
  evaluations_.OnWorkerLeaving(worker);
  if (!RunsOn(worker) || gang().goal() != v1::Assignment::GOAL_RUN) return;
  EditGang().set_displaced(true);
  Announce("stopping", absl::StrCat("worker ", worker, " is shutting down"));
  StopGang();
}

void JobMachine::OnWorkerLost(const std::string& worker) {
  evaluations_.OnWorkerLost(worker);
  // Even a job with no gang may be waiting for this worker's deletions.
  if (!ledger_.Edit().has_gang()) return;
  if (RunsOn(worker)) {
    EditGang().set_displaced(true);
    Announce("worker_lost", absl::StrCat("worker ", worker,
                                         " is gone, and its ranks with it"));
    KillGangAt(ledger_.now_ms());
  }
  for (Member& member : *EditGang().mutable_members()) {
    if (member.worker() != worker) continue;
    member.clear_worker();
    member.set_exited(true);
  }
  SettleGang();
}

void JobMachine::OnTick() {
  if (gang().kill_at_ms() != 0 && gang().kill_at_ms() <= ledger_.now_ms()) {
    if (!gang().has_failure() && status().checkpoint_step() < status().step()) {
      Announce("warning",
               absl::StrCat("the ranks did not save within ",
                            kStopGraceMs / 1000, " s, so the steps after ",
                            status().checkpoint_step(), " are lost"));
    }
    KillGangAt(ledger_.now_ms());
  }
}

absl::Status JobMachine::Cancel() {
  if (record().cancel_requested()) return absl::OkStatus();
  if (HasEnded(status().state())) {
    // Those of a job that failed go on until now.
    if (evaluations_.HasScheduled()) {
      evaluations_.CancelScheduled("the job was cancelled");
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "job ", id(), " has already ", StateName(status().state())));
  }
  ledger_.Edit().set_cancel_requested(true);
  evaluations_.CancelScheduled("the job was cancelled");
  if (record().has_gang()) {
    Announce("stopping", "asked to cancel");
    StopGang();
  } else if (!record().training_over()) {
    Finish(v1::JOB_STATE_CANCELLED, "cancelled while waiting");
  }
  return absl::OkStatus();
}

void JobMachine::StopGang() {
  if (gang().goal() != v1::Assignment::GOAL_RUN) return;
  EditGang().set_goal(v1::Assignment::GOAL_SAVE_AND_STOP);
  KillGangAt(ledger_.now_ms() + (gang().training() ? kStopGraceMs : 0));
}

void JobMachine::KillGangAt(int64_t time_ms) {
  v1::Gang& gang = EditGang();
  if (gang.goal() == v1::Assignment::GOAL_KILL) return;
  if (time_ms <= ledger_.now_ms()) {
    gang.set_goal(v1::Assignment::GOAL_KILL);
    gang.clear_kill_at_ms();
  } else if (gang.kill_at_ms() == 0 || time_ms < gang.kill_at_ms()) {
    gang.set_kill_at_ms(time_ms);
  }
}

void JobMachine::ListLiveRanks() {
  v1::JobStatus& status = ledger_.EditStatus();
  status.clear_ranks();
  for (int rank = 0; rank < gang().members_size(); ++rank) {
    const Member& member = gang().members(rank);
    if (member.exited() || member.pid() == 0) continue;
    v1::JobStatus::Rank& entry = *status.add_ranks();
    entry.set_rank(rank);
    entry.set_worker(member.worker());
    entry.set_pid(member.pid());
  }
}

void JobMachine::SettleGang() {
  if (!record().has_gang()) return;
  ListLiveRanks();
  if (!std::ranges::all_of(gang().members(), &Member::exited)) return;

  v1::Gang& gang = EditGang();
  ledger_.Edit().mutable_paths_to_delete()->MergeFrom(gang.unfinished_paths());
  gang.clear_unfinished_paths();
  // So that a job that has ended leaves just the checkpoints that it lists.
  const bool can_delete = !gang.members(0).worker().empty();
  if (can_delete && !record().paths_to_delete().empty()) return;

  const v1::Gang ended = std::move(gang);
  ledger_.Edit().clear_gang();
  ledger_.Record(
      row::EndAttempt{status().attempt(), Conclude(ended), ledger_.now_ms()});
  ledger_.Reschedule();
}

std::string JobMachine::Conclude(const v1::Gang& ended) {
  const bool complete = ReachedLastStep() || status().stopped_early();
  if (complete || record().cancel_requested()) {
    ledger_.Edit().set_training_over(true);
    return complete ? "succeeded" : "cancelled";
  }
  if (ended.failure().kind() == v1::RankFailure::KIND_PERMANENT) {
    Fail(ended.failure().message());
    return "failed";
  }

  std::string plan = "will restart from " + Origin(status().checkpoint_step());
  if (!ended.displaced()) {
    const std::string cause = ended.has_failure()
                                  ? ended.failure().message()
                                  : "the ranks ended before the last step";
    if (!Explains(ended.failure())) Announce("rank_failed", cause);
    const int restarts = record().restarts_without_progress();
    const int limit = status().job().max_restarts();
    if (restarts >= limit) {
      Fail(absl::StrCat("gave up after ", Counted(restarts, "restart"),
                        " with no new checkpoint (max_restarts): ", cause));
      return "failed";
    }
    ledger_.Edit().set_restarts_without_progress(restarts + 1);
    // Ranks that cannot even start would use up every restart in an instant.
    if (!ended.training() && restarts > 0) {
      ledger_.Edit().set_not_before_ms(ledger_.now_ms() +
                                       (int64_t{500} << std::min(restarts, 6)));
    }
    absl::StrAppend(&plan, " (restart ", restarts + 1, " of at most ", limit,
                    " without progress)");
  }
  ledger_.EditStatus().set_state(v1::JOB_STATE_RESTARTING);
  Announce("restarting", plan);
  return ended.displaced() ? "displaced" : "failed";
}

void JobMachine::Settle(bool storage_worker_is_there) {
  shelf_.ApplyRetention(evaluations_.StepsInUse());
  if (status().stopped_early() && record().has_gang()) {
    StopGang();
  } else if (status().stopped_early()) {
    ledger_.Edit().set_training_over(true);
  }
  if (record().training_over() && !HasEnded(status().state())) {
    if (evaluations_.HasScheduled()) {
      Wait("its last evaluations");
    } else if (record().paths_to_delete().empty() || !storage_worker_is_there) {
      FinishAfterTraining();
    }
  }
  evaluations_.BindRequests();
}

void JobMachine::FinishAfterTraining() {
  const std::string saved = Counted(status().checkpoint_step(), "step");
  if (status().stopped_early()) {
    Finish(v1::JOB_STATE_SUCCEEDED, "stopped early after " + saved);
  } else if (ReachedLastStep()) {
    Finish(v1::JOB_STATE_SUCCEEDED, "finished " + saved);
  } else {
    Finish(v1::JOB_STATE_CANCELLED,
           absl::StrCat("cancelled with ", saved, " saved"));
  }
}

}  // namespace vla

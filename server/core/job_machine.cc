#include "server/core/job_machine.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

using Member = v1::Gang::Member;

// How many damaged checkpoints a restart can step back over, plus one.
constexpr int kResumeCandidates = 8;
// A file system that hangs must not keep a job from moving.
constexpr int64_t kDeletionGraceMs = 120'000;

bool Explains(const v1::RankFailure& failure) {
  return !failure.message().empty() &&
         failure.kind() != v1::RankFailure::KIND_PEER_LOST;
}

std::string_view EventFor(v1::RankFailure::Kind kind) {
  switch (kind) {
    case v1::RankFailure::KIND_HUNG:
      return "rank_hung";
    case v1::RankFailure::KIND_OUT_OF_MEMORY:
      return "out_of_memory";
    case v1::RankFailure::KIND_DISK_FULL:
      return "disk_full";
    default:
      return "rank_failed";
  }
}

// Ranks know no other jobs, only their folders.
void PinPretrained(const Origins& origins, v1::Job& job) {
  for (v1::Pretrained& entry : *job.mutable_pretrained()) {
    const auto origin = std::ranges::find(origins, entry.job(),
                                          &v1::JobRecord::Origin::reference);
    if (origin == origins.end()) continue;
    entry.set_job(
        absl::StrCat(origin->job_id(), "@", origin->checkpoint().step()));
    entry.set_path(origin->checkpoint().path());
  }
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
         !record().training_over() && !record().pause_requested();
}

bool JobMachine::RunsOn(const std::string& worker) const {
  return std::ranges::any_of(gang().members(), [&](const Member& member) {
    return member.worker() == worker && !member.exited();
  });
}

bool JobMachine::ReachedLastStep() const {
  // Only its trainer knows when a command job is done; see Conclude().
  if (RunsCommand())
    return record().training_over() && !record().cancel_requested();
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
  PinPretrained(record().origins(), *assignment.mutable_job());
  assignment.set_world_size(gang().members_size());
  for (int rank = 0; rank < gang().members_size(); ++rank) {
    const std::string& host = gang().members(rank).worker();
    if (rank == 0 || host != gang().members(rank - 1).worker())
      assignment.set_hosts(assignment.hosts() + 1);
    if (host != worker) continue;
    assignment.set_host_index(assignment.hosts() - 1);
    v1::Assignment::Rank& entry = *assignment.add_ranks();
    entry.set_rank(rank);
    entry.set_slot(gang().members(rank).slot());
    assignment.set_address(gang().members(rank).address());
  }
  assignment.set_owner(status().owner());
  assignment.set_checkpoint_dir(status().checkpoint_dir());
  *assignment.mutable_resume_from() = gang().resume_from();
  assignment.set_rendezvous(gang().rendezvous());
  assignment.set_goal(gang().goal());
  assignment.set_past_seconds(gang().past_seconds());
  assignment.set_past_failures(gang().past_failures());
  assignment.set_save_wanted(evaluations_.SaveWanted());
  if (status().has_profile_order())
    *assignment.mutable_profile() = status().profile_order();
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
  gang.set_started_ms(ledger_.now_ms());
  gang.set_past_seconds(status.time().total_seconds() -
                        status.time().waiting_seconds());
  gang.set_past_failures(status.failures());
  ledger_.Edit().set_storage_worker(gang.members(0).worker());
  if (placement.among_several_workers)
    ledger_.Edit().set_saw_several_workers(true);

  ledger_.Record(row::BeginAttempt{status.attempt(), gang.members_size(),
                                   ledger_.now_ms()});
  std::set<std::string> hosts;
  for (const Member& member : gang.members()) hosts.insert(member.worker());
  if (!placement.notice.empty()) Announce("notice", placement.notice);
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

void JobMachine::Displace(std::string_view kind, std::string_view why) {
  if (IsStopping() || gang().has_failure()) return;
  EditGang().set_displaced(true);
  Announce(kind, why);
  StopGang();
}

void JobMachine::Grow(int ranks) {
  if (IsStopping()) return;
  EditGang().set_growing(true);
  Displace("resizing",
           absl::StrCat("slots are free, so it grows from ",
                        gang().members_size(), " to ", ranks, " ranks"));
}

void JobMachine::Accuse(const std::string& worker, int64_t until_ms) {
  v1::JobRecord& record = ledger_.Edit();
  record.set_accused_worker(worker);
  record.set_accused_until_ms(until_ms);
  record.clear_restarts_without_progress();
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
    // A gang that was cut off goes on saving until it hears of that.
    const bool writer_lives = record().has_gang() &&
                              report.attempt() == status().attempt() &&
                              !gang().members(0).exited();
    if (report.has_writing() && !writer_lives) GiveUpPath(report.writing());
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
    case v1::RankReport::kDownload:
      Announce("download", report.download());
      break;
    case v1::RankReport::kStraggler:
      if (const int slow = report.straggler().rank();
          slow >= 0 && slow < gang().members_size()) {
        Announce("straggler",
                 absl::StrFormat("rank %d on %s takes %.1f times as long for a "
                                 "sample as the others, which wait for it",
                                 slow, gang().members(slow).worker(),
                                 report.straggler().ratio()));
      }
      break;
    case v1::RankReport::kProfile:
      OnProfile(report.profile());
      break;
    case v1::RankReport::kFinished:
      EditGang().mutable_members(rank)->set_finished(RunsCommand());
      break;
    case v1::RankReport::kPulse:
    case v1::RankReport::kFailure:
    case v1::RankReport::kResult:
    case v1::RankReport::KIND_NOT_SET:
      break;
  }
}

void JobMachine::GiveUpPath(const std::string& path) {
  if (std::ranges::count(shelf_.all(), path, &v1::Checkpoint::path) == 0 &&
      std::ranges::count(record().paths_to_delete(), path) == 0) {
    ledger_.Edit().add_paths_to_delete(path);
  }
}

void JobMachine::OnPid(int rank, int pid) {
  EditGang().mutable_members(rank)->set_pid(pid);
  ListLiveRanks();
  // A trainer of the user's may never say that it trains.
  if ((status().state() == v1::JOB_STATE_QUEUED || RunsCommand()) &&
      status().ranks_size() == gang().members_size()) {
    ledger_.EditStatus().set_state(v1::JOB_STATE_RUNNING);
  }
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
      gang.set_failed_worker(gang.members(rank).worker());
      Announce(EventFor(failure.kind()), failure.message());
      // A trainer that has never saved most likely has a mistake of its own.
      const bool proven = !RunsCommand() || status().checkpoint_step() > 0;
      if (proven && (failure.kind() == v1::RankFailure::KIND_TRANSIENT ||
                     failure.kind() == v1::RankFailure::KIND_HUNG)) {
        ledger_.Blame(gang.members(rank).worker(), failure.message());
      }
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
  if (!deleted.error().empty() && status().removing()) {
    ledger_.EditStatus().clear_removing();
    ledger_.EditStatus().set_error(deleted.error());
  } else if (!deleted.error().empty()) {
    Announce("warning", deleted.error() + ". It is not needed; delete it.");
  }
  SettleGang();
}

void JobMachine::OnWorkerLeaving(const std::string& worker,
                                 std::string_view how) {
  evaluations_.OnWorkerLeaving(worker);
  if (RunsOn(worker))
    Displace("stopping", absl::StrCat("worker ", worker, " is ", how));
}

void JobMachine::OnWorkerLost(const std::string& worker) {
  evaluations_.OnWorkerLost(worker);
  // Even a job with no gang may be waiting for this worker's deletions.
  if (!ledger_.Edit().has_gang()) return;
  if (RunsOn(worker)) {
    if (!gang().displaced())
      ledger_.Blame(worker, "it was lost with ranks on it");
    if (!Explains(gang().failure()))
      ledger_.EditStatus().set_failures(status().failures() + 1);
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
  if (gang().settle_at_ms() != 0 && gang().settle_at_ms() <= ledger_.now_ms())
    SettleGang();
  if (gang().kill_at_ms() != 0 && gang().kill_at_ms() <= ledger_.now_ms()) {
    if (!gang().has_failure() && status().checkpoint_step() < status().step()) {
      Announce(
          "warning",
          absl::StrCat("the ranks did not save in time, so the steps after ",
                       status().checkpoint_step(), " are lost"));
    }
    KillGangAt(ledger_.now_ms());
  }
}

void JobMachine::StopGang(int64_t grace_ms) {
  if (!IsStopping()) EditGang().set_goal(v1::Assignment::GOAL_SAVE_AND_STOP);
  if (RunsCommand()) {
    // Its ranks keep to the job's own grace time, and this backs them up.
    grace_ms = kCancelGraceMs +
               std::lround(1000 * status().job().command().grace_seconds());
  } else if (!gang().training()) {
    grace_ms = 0;
  }
  KillGangAt(ledger_.now_ms() + grace_ms);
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
  if (gang.settle_at_ms() == 0)
    gang.set_settle_at_ms(ledger_.now_ms() + kDeletionGraceMs);
  if (can_delete && !record().paths_to_delete().empty() &&
      ledger_.now_ms() < gang.settle_at_ms())
    return;

  GiveUpProfile();
  const v1::Gang ended = std::move(gang);
  ledger_.Edit().clear_gang();
  ledger_.Record(
      row::EndAttempt{status().attempt(), Conclude(ended), ledger_.now_ms()});
  ledger_.Reschedule();
}

std::string JobMachine::Conclude(const v1::Gang& ended) {
  const bool finished = std::ranges::all_of(ended.members(), &Member::finished);
  if (finished) ledger_.Edit().clear_cancel_requested();
  const bool complete =
      finished || ReachedLastStep() || status().stopped_early();
  if (complete || record().cancel_requested()) {
    ledger_.Edit().set_training_over(true);
    return complete ? "succeeded" : "cancelled";
  }
  if (ended.failure().kind() == v1::RankFailure::KIND_PERMANENT) {
    // It may be the host that lacks the files.
    if (ended.training() || !record().saw_several_workers() ||
        !record().avoided_worker().empty() || record().pause_requested()) {
      Fail(ended.failure().message());
    } else {
      ledger_.Edit().set_avoided_worker(ended.failed_worker());
      ledger_.Edit().set_avoided_error(ended.failure().message());
      ledger_.EditStatus().set_state(v1::JOB_STATE_RESTARTING);
      Announce("restarting", "will try once without " + ended.failed_worker());
    }
    return "failed";
  }

  if (record().pause_requested()) {
    EnterPause();
    return "paused";
  }

  std::string plan =
      "will restart from " + DescribeOrigin(status().checkpoint_step());
  if (!ended.displaced()) {
    const std::string cause = ended.has_failure()
                                  ? ended.failure().message()
                                  : "the ranks ended before the last step";
    if (!Explains(ended.failure())) Announce("rank_failed", cause);
    ledger_.EditStatus().set_failures(status().failures() + 1);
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
    // Gives somebody, or another job's retention, time to make space.
    if (ended.failure().kind() == v1::RankFailure::KIND_DISK_FULL) {
      ledger_.Edit().set_not_before_ms(
          ledger_.now_ms() + (int64_t{5'000} << std::min(2 * restarts, 8)));
    }
    absl::StrAppend(&plan, " (restart ", restarts + 1, " of at most ", limit,
                    " without progress)");
  }
  ledger_.EditStatus().set_state(v1::JOB_STATE_RESTARTING);
  Announce("restarting", plan);
  return ended.displaced() ? "displaced" : "failed";
}

void JobMachine::Settle(bool storage_worker_is_there) {
  // While the gradient is not finite, the older checkpoints are the good ones.
  if (!RunsCommand() && std::isfinite(status().last_step().grad_norm()))
    shelf_.ApplyRetention(evaluations_.StepsInUse());
  if (status().stopped_early() && record().has_gang()) {
    if (!IsStopping()) StopGang();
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
  AccountTime();
}

void JobMachine::AccountTime() {
  v1::JobStatus& status = ledger_.EditStatus();
  if (!WantsSlots()) {
    status.clear_queued_ms();
  } else if (status.queued_ms() == 0) {
    status.set_queued_ms(ledger_.now_ms());
  }
  if (status.attempt() == 0) return;
  v1::JobTime& time = *status.mutable_time();
  const double seconds = static_cast<double>(std::max<int64_t>(
                             ledger_.now_ms() - time.as_of_ms(), 0)) /
                         1000;
  if (time.phase() != v1::JobTime::PHASE_NOT_COUNTED)
    time.set_total_seconds(time.total_seconds() + seconds);
  if (time.phase() == v1::JobTime::PHASE_WAITING)
    time.set_waiting_seconds(time.waiting_seconds() + seconds);
  time.set_as_of_ms(ledger_.now_ms());
  time.set_phase(WantsSlots() ? v1::JobTime::PHASE_WAITING
                              : v1::JobTime::PHASE_NOT_COUNTED);
  if (record().has_gang()) time.set_phase(v1::JobTime::PHASE_ON_SLOTS);
}

void JobMachine::FinishAfterTraining() {
  const std::string saved = Counted(status().checkpoint_step(), "step");
  if (status().stopped_early()) {
    Finish(v1::JOB_STATE_SUCCEEDED, "stopped early after " + saved);
  } else if (ReachedLastStep()) {
    Finish(v1::JOB_STATE_SUCCEEDED,
           RunsCommand() ? "the trainer has finished" : "finished " + saved);
  } else {
    Finish(v1::JOB_STATE_CANCELLED,
           absl::StrCat("cancelled with ", saved, " saved"));
  }
}

}  // namespace vla

// What users ask of a job's machine.
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_state.h"
#include "google/protobuf/util/message_differencer.h"
#include "server/core/job_machine.h"
#include "server/core/revision.h"

namespace vla {
namespace {

absl::Status Refuse(const v1::JobStatus& job, std::string_view remedy) {
  return absl::FailedPreconditionError(absl::StrCat(
      "job ", job.id(), " is ",
      job.removing() ? "being removed" : StateName(job.state()), "; ", remedy));
}

bool IsAtRest(const v1::JobStatus& job) {
  return HasEnded(job.state()) || job.state() == v1::JOB_STATE_PAUSED;
}

}  // namespace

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
    StopGang(kCancelGraceMs);
  } else if (!record().training_over()) {
    Finish(v1::JOB_STATE_CANCELLED, "cancelled while waiting");
  }
  return absl::OkStatus();
}

absl::Status JobMachine::Pause() {
  if (HasEnded(status().state()) || record().training_over() ||
      record().cancel_requested()) {
    return Refuse(status(), "it has no training left to pause");
  }
  if (record().pause_requested()) return absl::OkStatus();
  ledger_.Edit().set_pause_requested(true);
  if (record().has_gang()) {
    Announce("stopping", "asked to pause");
    StopGang();
  } else {
    EnterPause();
  }
  return absl::OkStatus();
}

void JobMachine::EnterPause() {
  ledger_.EditStatus().set_state(v1::JOB_STATE_PAUSED);
  ledger_.EditStatus().clear_waiting_for();
  Announce("paused",
           absl::StrCat("paused with ",
                        Counted(status().checkpoint_step(), "step"), " saved"));
  ledger_.Reschedule();
}

absl::StatusOr<std::vector<std::string>> JobMachine::Resume(
    const v1::Job& given, Origins origins, int64_t sequence) {
  using google::protobuf::util::MessageDifferencer;
  if (!IsAtRest(status()) || status().removing())
    return Refuse(status(),
                  "only one that is paused or has ended can be resumed");
  VLA_ASSIGN_OR_RETURN(Revision revision,
                       Revise(record(), given, !shelf_.all().empty()));
  const v1::EvaluationSettings& before = status().job().evaluation();
  if (!evaluations_.active().empty() &&
      !MessageDifferencer::Equals(before, revision.job.evaluation())) {
    return Refuse(status(),
                  "to change its `evaluation`, let its evaluations end first, "
                  "or cancel them");
  }
  v1::JobRecord& record = ledger_.Edit();
  v1::JobStatus& status = *record.mutable_status();
  const v1::BestSettings& best = revision.job.evaluation().best();
  if (best.suite() != before.best().suite() ||
      best.metric() != before.best().metric() ||
      best.direction() != before.best().direction()) {
    if (status.has_best())
      revision.notes.emplace_back(
          "the best checkpoint is chosen anew, and the old one is no longer "
          "kept");
    status.clear_best();
    record.mutable_tally()->clear_value_to_beat();
  }
  record.mutable_tally()->clear_results_without_gain();
  *record.mutable_revised() = given;
  *record.mutable_origins() = std::move(origins);
  record.set_resumed_sequence(sequence);
  record.clear_cancel_requested();
  record.clear_pause_requested();
  record.clear_training_over();
  record.clear_restarts_without_progress();
  record.clear_highest_saved_step();
  record.clear_not_before_ms();
  record.clear_avoided_worker();
  *status.mutable_job() = std::move(revision.job);
  status.set_total_steps(revision.total_steps);
  status.set_state(v1::JOB_STATE_QUEUED);
  status.clear_error();
  status.clear_ended_ms();
  status.clear_stopped_early();
  Announce("resumed", absl::StrCat("resumed after ",
                                   Counted(status.checkpoint_step(), "step")));
  for (const std::string& note : revision.notes) Announce("changed", note);
  ledger_.Reschedule();
  return std::move(revision.notes);
}

absl::Status JobMachine::Remove(const std::string& worker) {
  if (!IsAtRest(status())) return Refuse(status(), "cancel it first");
  if (!evaluations_.active().empty())
    return Refuse(status(), "let its evaluations end first, or cancel them");
  if (shelf_.IsHeld())
    return Refuse(status(),
                  "one of its checkpoints is being read, so try again");
  if (status().attempt() > 0 && worker.empty())
    return Refuse(status(), "no worker is there to delete its files");
  shelf_.DropAfter(-1);
  v1::JobRecord& record = ledger_.Edit();
  record.clear_paths_to_delete();
  if (status().attempt() > 0)
    record.add_paths_to_delete(status().checkpoint_dir());
  record.set_storage_worker(worker);
  record.mutable_status()->clear_checkpoint_step();
  record.mutable_status()->set_removing(true);
  return absl::OkStatus();
}

}  // namespace vla

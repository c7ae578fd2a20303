// What a job's machine makes of its ranks' starts, steps and checkpoints.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "server/core/job_machine.h"

namespace vla {

std::string JobMachine::DescribeOrigin(int64_t checkpoint_step) {
  return checkpoint_step == 0
             ? "the beginning"
             : absl::StrCat("the checkpoint of step ", checkpoint_step);
}

void JobMachine::OnStart(const v1::TrainingStart& start) {
  EditGang().set_training(true);
  if (!record().avoided_worker().empty())
    ledger_.Blame(record().avoided_worker(), record().avoided_error());
  ledger_.Edit().clear_avoided_worker();
  // The ranks passed over these as damaged.
  shelf_.DropAfter(start.step());
  ledger_.Record(row::Rewind{start.step()});
  v1::JobStatus& status = ledger_.EditStatus();
  if (gang().goal() != v1::Assignment::GOAL_KILL) {
    status.set_state(v1::JOB_STATE_RUNNING);
  }
  v1::JobTime& time = *status.mutable_time();
  const double lost =
      start.step() == 0
          ? time.training_seconds()
          : std::clamp(static_cast<double>(status.step() - start.step()) *
                           status.seconds_per_step(),
                       0.0, time.training_seconds());
  time.set_training_seconds(time.training_seconds() - lost);
  time.set_lost_seconds(time.lost_seconds() + lost);
  ledger_.Edit().set_training_samples(start.training_samples());
  status.set_last_step_ms(ledger_.now_ms());
  status.set_step(start.step());
  status.set_epoch(start.epoch());
  status.set_total_steps(start.total_steps());
  status.set_checkpoint_step(RunsCommand() ? shelf_.NewestStep()
                                           : start.step());
  status.clear_last_step();
  for (const std::string& line : start.weights()) Announce("weights", line);
  Announce("training", status.attempt() == 1 || RunsCommand()
                           ? start.summary()
                           : "training from " + DescribeOrigin(start.step()));
  evaluations_.OnTrainingStart();
}

std::optional<int64_t> JobMachine::AdmitStep(const v1::Step& step) {
  const int64_t ahead = step.step() - status().step();
  // A trainer of the user's reports some steps only, and may add to its last.
  if (!gang().training() || (RunsCommand() ? ahead < 0 : ahead != 1))
    return std::nullopt;
  if (ahead == 0)
    ledger_.Record(row::Rewind{step.step() - 1, /*keeps_epochs=*/true});
  return ahead;
}

void JobMachine::OnStep(const v1::Step& step, int64_t time_ms) {
  const std::optional<int64_t> ahead = AdmitStep(step);
  if (!ahead) return;
  ledger_.Record(row::AddStep{status().attempt(), time_ms, step});
  if (std::floor(step.epoch()) > std::floor(status().epoch())) {
    ledger_.Record(
        row::CloseEpoch{static_cast<int64_t>(step.epoch()), step.step()});
  }
  v1::JobStatus& status = ledger_.EditStatus();
  const auto value = [&](const char* name) {
    return step.values().contains(name) ? step.values().at(name) : 0;
  };
  const double saving = value("checkpoint_seconds");
  double seconds = std::max(value("step_seconds") - saving, 0.0);
  const double average = status.seconds_per_step();
  if (status.has_last_step()) {
    status.set_seconds_per_step(
        average == 0 ? seconds : std::lerp(average, seconds, 0.05));
  } else {
    // An attempt's first step is slow, and says little about the rest.
    if (average > 0) seconds = std::min(seconds, average);
    EditGang().set_first_step_ms(ledger_.now_ms());
    // The ranks now hold their memory, so evaluations may share their GPUs.
    ledger_.Reschedule();
  }
  v1::JobTime& time = *status.mutable_time();
  const auto steps = static_cast<double>(*ahead);
  time.set_training_seconds(time.training_seconds() + steps * seconds);
  time.set_checkpoint_seconds(time.checkpoint_seconds() + steps * saving);
  status.set_last_step_ms(ledger_.now_ms());
  status.set_step(step.step());
  status.set_epoch(step.epoch());
  *status.mutable_last_step() = step;
}

void JobMachine::OnCheckpoint(const v1::Checkpoint& checkpoint) {
  EditGang().clear_unfinished_paths();
  if (RunsCommand()) {
    OnTrainersCheckpoint(checkpoint);
    return;
  }
  if (!shelf_.all().empty() && checkpoint.step() <= shelf_.all().back().step())
    return;
  shelf_.Add(checkpoint);
  // Step 0 is saved for evaluations, and is no progress.
  if (checkpoint.step() > 0) ledger_.Edit().set_restarts_without_progress(0);
  evaluations_.OnCheckpoint(checkpoint);
}

void JobMachine::OnTrainersCheckpoint(const v1::Checkpoint& checkpoint) {
  const int64_t step = checkpoint.step();
  const v1::Checkpoint* known = shelf_.Find(step);
  if (step < shelf_.NewestStep() ||
      (known != nullptr && known->path() == checkpoint.path()))
    return;
  // It may save twice between two steps that it reports.
  shelf_.DropAfter(step - 1);
  shelf_.Add(checkpoint);
  if (step > status().step()) ledger_.EditStatus().set_step(step);
  // One that cannot resume saves the same steps in every attempt.
  if (step <= record().highest_saved_step()) return;
  ledger_.Edit().set_highest_saved_step(step);
  ledger_.Edit().set_restarts_without_progress(0);
}

}  // namespace vla

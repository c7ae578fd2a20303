#include "server/core/checkpoint_shelf.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"

namespace vla {

const v1::Checkpoint* CheckpointShelf::Find(int64_t step) const {
  const auto found =
      std::ranges::lower_bound(checkpoints_, step, {}, &v1::Checkpoint::step);
  return found != checkpoints_.end() && found->step() == step ? &*found
                                                              : nullptr;
}

absl::StatusOr<v1::Checkpoint> CheckpointShelf::Choose(
    const v1::CheckpointChoice& choice) const {
  const v1::JobStatus& status = ledger_.status();
  VLA_RETURN_IF_ERROR(RequireModel(status.job(), "have its checkpoints read"));
  if (checkpoints_.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("job ", status.id(), " has no checkpoint; it is ",
                     StateName(status.state()), " at step ", status.step()));
  }
  if (choice.has_best() && !status.has_best()) {
    return absl::FailedPreconditionError(
        absl::StrCat("job ", status.id(), " has no best checkpoint",
                     status.job().evaluation().has_best()
                         ? " yet"
                         : ", since it sets no evaluation.best",
                     "; ask for the latest, or for a step"));
  }
  int64_t step = checkpoints_.back().step();
  if (status.has_best() && !choice.has_latest()) step = status.best().step();
  if (choice.has_step()) step = choice.step();
  const v1::Checkpoint* found = Find(step);
  if (found == nullptr) {
    return absl::NotFoundError(absl::StrCat(
        "job ", status.id(), " has no checkpoint of step ", step,
        "; `vlactl checkpoints ", status.id(), "` lists those that it has"));
  }
  v1::Checkpoint checkpoint = *found;
  checkpoint.set_best(IsBest(ledger_.status(), step));
  return checkpoint;
}

void CheckpointShelf::Add(v1::Checkpoint checkpoint) {
  checkpoint.clear_due_suites();
  ledger_.Record(row::AddCheckpoint{checkpoint});
  ledger_.EditStatus().set_checkpoint_step(checkpoint.step());
  ledger_.EditStatus().set_checkpoint_ms(ledger_.now_ms());
  ledger_.Announce("checkpoint",
                   absl::StrCat("saved step ", checkpoint.step(), " (",
                                FormatBytes(checkpoint.bytes()), ")"));
  checkpoints_.push_back(std::move(checkpoint));
}

void CheckpointShelf::DropAfter(int64_t step) {
  while (!checkpoints_.empty() && checkpoints_.back().step() > step) {
    Drop(checkpoints_.size() - 1);
  }
}

void CheckpointShelf::Release(int64_t step) {
  held_.extract(step);
  // So that retention is applied again.
  ledger_.Edit();
}

void CheckpointShelf::ApplyRetention(const std::set<int64_t>& in_use) {
  const int64_t surplus =
      std::ssize(checkpoints_) - ledger_.job().checkpoint().keep();
  for (int64_t index = surplus - 1; index >= 0; --index) {
    const int64_t step = checkpoints_[index].step();
    if (!IsBest(ledger_.status(), step) && !held_.contains(step) &&
        !in_use.contains(step))
      Drop(index);
  }
}

void CheckpointShelf::Drop(size_t index) {
  const v1::Checkpoint& checkpoint = checkpoints_[index];
  if (IsBest(ledger_.status(), checkpoint.step()))
    ledger_.EditStatus().clear_best();
  ledger_.Record(row::RemoveCheckpoint{checkpoint.step()});
  // A trainer of the user's looks after its own files.
  if (!ledger_.job().has_command())
    ledger_.Edit().add_paths_to_delete(checkpoint.path());
  checkpoints_.erase(checkpoints_.begin() + static_cast<ptrdiff_t>(index));
}

}  // namespace vla

#include "worker/train/starting_point.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/train/device.h"
#include "worker/train/kept_statistics.h"

namespace vla {
namespace {

void Warn(const Run& run, const std::string& text) {
  if (run.ranks.rank() == 0) run.supervisor.OnWarning(text);
}

// Finds out now, not at the first save, whether the folder is usable.
absl::Status CheckOutputFolder(const Run& run) {
  const fs::path& folder = run.destination.job_folder;
  const fs::path marker =
      folder / absl::StrCat("attempt-", run.destination.attempt, ".partial");
  if (run.ranks.rank() == 0) {
    run.supervisor.OnWriting(marker);
    VLA_RETURN_IF_ERROR(WithContext(MakeFolders(marker), "output_dir"));
  }
  run.ranks.Barrier();
  const int64_t blind_ranks = run.ranks.Sum(Exists(marker) ? 0 : 1);
  if (run.ranks.rank() == 0) VLA_RETURN_IF_ERROR(RemoveAll(marker));
  if (blind_ranks == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      Counted(blind_ranks, "rank"), " cannot see what rank 0 writes to ",
      folder.string(), ". Set output_dir to a folder that all hosts share."));
}

absl::StatusOr<std::optional<Checkpoint>> NewestWholeCheckpoint(
    const Run& run) {
  absl::Status first_error;
  for (const fs::path& folder : run.resume_from) {
    auto checkpoint = Checkpoint::OpenToResume(folder, run.ranks);
    const absl::Status& status = checkpoint.status();
    if (!status.ok() && !absl::IsDataLoss(status) && !absl::IsNotFound(status))
      return status;
    if (status.ok()) return *std::move(checkpoint);
    Warn(run, absl::StrCat("skipping a checkpoint: ", status.message()));
    first_error.Update(status);
  }
  if (first_error.ok()) return std::nullopt;
  return WithContext(first_error,
                     "no checkpoint is whole, so submit the job again to start "
                     "over. The newest");
}

bool SameShape(const v1::Feature& a, const v1::Feature& b) {
  return a.name() == b.name() && a.kind_case() == b.kind_case() &&
         a.vector().width() == b.vector().width();
}

bool SameShapes(const v1::DatasetProfile& a, const v1::DatasetProfile& b) {
  return std::ranges::equal(a.features(), b.features(), SameShape);
}

absl::StatusOr<v1::DataProfile> ResumedProfile(const Run& run,
                                               const v1::Manifest& manifest) {
  const v1::DataProfile& then = manifest.data();
  v1::DataProfile now = run.data.profile();
  if (now.fingerprint() != then.fingerprint()) {
    const std::string change = absl::StrCat(
        "the data set has changed since the checkpoint of step ",
        manifest.step(), " (", then.training_samples(),
        " training samples then, ", now.training_samples(), " now)");
    if (!run.job.data().allow_changes()) {
      return absl::FailedPreconditionError(
          change +
          ". Train on data that stays as it is, or set "
          "data.allow_changes.");
    }
    if (!std::ranges::equal(now.datasets(), then.datasets(), SameShapes)) {
      return absl::FailedPreconditionError(
          change + ", and its cameras or columns no longer fit the model");
    }
    Warn(run, change + "; going on with the statistics from before");
  }
  *now.mutable_features() = then.features();
  for (int i = 0; i < now.datasets_size(); ++i) {
    *now.mutable_datasets(i)->mutable_features() = then.datasets(i).features();
  }
  return now;
}

std::string Describe(const v1::Platform& platform) {
  return absl::StrCat(
      Counted(platform.ranks(), "rank"),
      platform.shards() > 1 ? absl::StrCat(" in ", platform.shards(), " shards")
                            : "",
      ", ", platform.kernels(), ", LibTorch ", platform.libtorch());
}

}  // namespace

absl::StatusOr<StartingPoint> FindStartingPoint(const Run& run) {
  VLA_RETURN_IF_ERROR(CheckOutputFolder(run));
  const uint64_t data = DeriveSeed(run.data.profile().fingerprint(), {});
  if (!run.ranks.AllAgree(static_cast<int64_t>(data >> 1))) {
    return absl::FailedPreconditionError(
        "the ranks see different data at data.datasets; give every host the "
        "same files");
  }
  StartingPoint start = {.checkpoint = {}, .data = run.data.profile()};
  VLA_ASSIGN_OR_RETURN(start.checkpoint, NewestWholeCheckpoint(run));
  if (!start.checkpoint) {
    VLA_RETURN_IF_ERROR(KeepStatistics(run.job, start.data));
    VLA_ASSIGN_OR_RETURN(
        start.assets, FamilyOf(run.job).Begin(run.job, run.data, start.data));
    return start;
  }

  const v1::Manifest& manifest = start.checkpoint->manifest();
  VLA_ASSIGN_OR_RETURN(start.assets, start.checkpoint->ReadAssets());
  VLA_ASSIGN_OR_RETURN(start.data, ResumedProfile(run, manifest));
  return start;
}

void WarnOfMove(const Run& run, const v1::Platform& then,
                const v1::Platform& now) {
  if (Describe(then) == Describe(now)) return;
  Warn(run,
       absl::StrCat("moving from (", Describe(then), ") to (", Describe(now),
                    "): the batches stay the same, the rounding does not"));
}

}  // namespace vla

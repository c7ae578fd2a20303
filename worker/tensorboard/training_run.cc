#include "worker/tensorboard/training_run.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/job/command.h"
#include "worker/tensorboard/event_records.h"
#include "worker/tensorboard/run_folder.h"

namespace vla::tensorboard {
namespace {

constexpr size_t kMaxUnwrittenBytes = 64 << 20;

// TensorBoard groups charts by what precedes the first slash.
std::string TagOf(const std::string& name) {
  const bool is_time =
      name.ends_with("_seconds") || name.ends_with("_per_second");
  return absl::StrCat(is_time ? "time/" : "train/", name);
}

}  // namespace

TrainingRun::TrainingRun(const v1::Assignment& assignment, int64_t start_step,
                         absl::Time time)
    : job_folder_(assignment.checkpoint_dir()),
      job_name_(assignment.job().name()),
      file_name_(AttemptFileName(assignment.attempt())),
      start_step_(start_step),
      last_step_(start_step),
      unwritten_(OpeningRecords(start_step + 1, time)) {}

absl::Status TrainingRun::Add(const v1::Step& step, absl::Time time) {
  if (step.step() <= start_step_ || step.step() < last_step_)
    return absl::OkStatus();
  if (std::exchange(last_step_, step.step()) != step.step()) recorded_.clear();
  if (unwritten_.size() > kMaxUnwrittenBytes)
    return absl::ResourceExhaustedError("too many steps wait for the disk");

  std::map<std::string, double> values = {{"loss", step.loss()},
                                          {"grad_norm", step.grad_norm()},
                                          {"lr", step.lr()}};
  if (step.epoch() > 0) values["epoch"] = step.epoch();
  values.insert(step.values().begin(), step.values().end());
  Summary summary;
  for (const auto& [name, value] : values) {
    if (IsReported(value) && recorded_.insert(name).second)
      AddScalar(TagOf(name), value, summary);
  }
  if (summary.value().empty()) return absl::OkStatus();
  unwritten_ += SummaryRecord(std::move(summary), step.step(), time);
  return absl::OkStatus();
}

absl::Status TrainingRun::Open() {
  path_ = TrainingFolder(job_folder_, job_name_) / file_name_;
  VLA_RETURN_IF_ERROR(MakeFolders(path_.parent_path()));
  VLA_ASSIGN_OR_RETURN(file_, OpenFile(path_, O_WRONLY | O_CREAT | O_TRUNC));
  return absl::OkStatus();
}

absl::Status TrainingRun::Flush() {
  if (unwritten_.empty() && !wants_sync_) return absl::OkStatus();
  if (!file_.valid()) VLA_RETURN_IF_ERROR(Open());
  // A host that is cut off trains on. A running TensorBoard would take its
  // steps for a restart, and drop those of the attempt that counts.
  const std::vector<std::string> files = AttemptFilesIn(path_.parent_path());
  if (!files.empty() && files.back() > file_name_) unwritten_.clear();

  while (!unwritten_.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        write(file_.get(), unwritten_.data(), unwritten_.size()));
    if (count < 0) return FileError("write", path_);
    unwritten_.erase(0, count);
  }
  if (std::exchange(wants_sync_, false) && fdatasync(file_.get()) != 0)
    return FileError("write", path_);
  return absl::OkStatus();
}

}  // namespace vla::tensorboard

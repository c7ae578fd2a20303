#include "worker/train/checkpoint_writer.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "worker/train/device.h"

namespace vla {
namespace {

absl::StatusOr<v1::Manifest::File> WriteListed(
    const fs::path& path, absl::FunctionRef<absl::Status(FileWriter&)> fill) {
  VLA_ASSIGN_OR_RETURN(FileWriter file, FileWriter::Create(path));
  VLA_RETURN_IF_ERROR(fill(file));
  VLA_RETURN_IF_ERROR(file.Sync());
  v1::Manifest::File entry;
  entry.set_name(path.filename().string());
  entry.set_size(file.size());
  entry.set_crc32c(file.crc32c());
  return entry;
}

absl::StatusOr<v1::Manifest::File> WriteTensors(const TensorMap& tensors,
                                                const fs::path& path) {
  return WriteListed(
      path, [&](FileWriter& file) { return WriteSafetensors(tensors, file); });
}

std::string CannotSave(const v1::Checkpoint& checkpoint) {
  return absl::StrCat("cannot save the checkpoint of step ", checkpoint.step());
}

double ThreadSeconds() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
}

template <typename Result>
bool IsReady(const std::future<Result>& future) {
  return future.valid() &&
         future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

CheckpointWriter::CheckpointWriter(Destination destination,
                                   v1::Manifest manifest, Assets assets,
                                   const TrainingState& state,
                                   const Checkpoint* resumed, Collective shards,
                                   Supervisor& supervisor)
    : destination_(std::move(destination)),
      manifest_(std::move(manifest)),
      assets_(std::move(assets)),
      shards_(std::move(shards)),
      supervisor_(supervisor),
      frozen_(OwnTensors(state.frozen)) {
  manifest_.set_format_version(kCheckpointFormat);
  double gigabytes = 0;
  for (const auto& [file, slices] :
       {std::pair(kTrainedFile, &state.trained),
        std::pair(kOptimizerFile, &state.optimizer),
        std::pair(kAverageFile, &state.average)}) {
    if (slices->empty()) continue;
    staged_.push_back({OwnFile(file), OwnTensors(*slices), {}});
    for (const auto& [name, tensor] : staged_.back().live)
      gigabytes += 1e-9 * static_cast<double>(tensor.nbytes());
  }
  cost_ = {gigabytes / 2, gigabytes};
  if (resumed == nullptr) return;
  for (const v1::Manifest::File& entry : resumed->manifest().files()) {
    if (entry.name() == OwnFile(kFrozenFile))
      last_frozen_ = {resumed->folder(), entry};
  }
}

std::string CheckpointWriter::OwnFile(std::string_view file) const {
  return SliceFile(file, shards_.rank(), shards_.size());
}

TensorMap CheckpointWriter::OwnTensors(const TensorSlices& slices) const {
  TensorMap tensors;
  for (const auto& [name, slice] : slices) {
    if (shards_.size() == 1) {
      tensors[name] =
          slice.is_whole() ? slice.values : slice.values.view(slice.shape);
    } else if (slice.values.numel() > 0) {
      tensors[SliceName(name, slice)] = slice.values;
    }
  }
  return tensors;
}

bool CheckpointWriter::writing() const {
  return slices_.valid() && !IsReady(slices_);
}

absl::Status CheckpointWriter::Save(int64_t step,
                                    std::vector<std::string> due_suites) {
  VLA_RETURN_IF_ERROR(Finish());
  std::string name = absl::StrFormat("step-%06d", step);
  if (destination_.attempt > 1)
    absl::StrAppend(&name, "-attempt-", destination_.attempt);
  draft_ = {destination_.job_folder / name, {}, absl::Now()};
  draft_.checkpoint.set_step(step);
  draft_.checkpoint.set_path(draft_.folder.string());
  draft_.checkpoint.mutable_due_suites()->Add(due_suites.begin(),
                                              due_suites.end());
  if (shards_.rank() == 0) {
    supervisor_.OnWriting(draft_.partial());
    supervisor_.OnWriting(draft_.folder);
  }
  for (Staged& staged : staged_) {
    for (const auto& [key, tensor] : staged.live) {
      at::Tensor& copy = staged.copies[key];
      if (!copy.defined()) copy = HostBufferFor(tensor);
      copy.copy_(tensor);
    }
  }
  // The folder before this one now has its name, and this one is announced.
  if (shards_.size() > 1) shards_.Barrier();
  draft_.lost_seconds = absl::ToDoubleSeconds(absl::Now() - draft_.start);
  supervisor_.Log(absl::StrFormat("saving step %d; training paused for %.0f ms",
                                  step, draft_.lost_seconds * 1000));
  if (shards_.size() == 1) {
    completion_ = std::async(std::launch::async,
                             [this] { return Complete(WriteSlices()); });
  } else {
    slices_ = std::async(std::launch::async, [this] { return WriteSlices(); });
  }
  return absl::OkStatus();
}

absl::Status CheckpointWriter::Commit() {
  if (!slices_.valid()) return absl::OkStatus();
  absl::StatusOr<v1::Manifest> slices = slices_.get();
  if (const absl::Status error = shards_.FirstError(slices.status());
      !error.ok()) {
    if (shards_.rank() == 0) RemoveAll(draft_.partial()).IgnoreError();
    // A rank that left at once could get the first one killed before that.
    shards_.Barrier();
    return WithContext(error, CannotSave(draft_.checkpoint));
  }
  v1::Manifest all;
  for (const std::string& bytes : shards_.Gather(slices->SerializeAsString()))
    TORCH_CHECK(all.MergeFromString(bytes));
  // Each kind together, so that a restart's ranks get equal shares to check.
  std::ranges::sort(*all.mutable_files(), {}, &v1::Manifest::File::name);
  if (shards_.rank() == 0)
    completion_ =
        std::async(std::launch::async, [this, all] { return Complete(all); });
  return absl::OkStatus();
}

absl::Status CheckpointWriter::Poll() {
  if (IsReady(completion_)) {
    VLA_ASSIGN_OR_RETURN(cost_, completion_.get());
  }
  return absl::OkStatus();
}

absl::Status CheckpointWriter::Finish() {
  VLA_RETURN_IF_ERROR(Commit());
  if (completion_.valid()) completion_.wait();
  return Poll();
}

absl::StatusOr<v1::Manifest::File> CheckpointWriter::WriteFrozen() const {
  const std::string name = OwnFile(kFrozenFile);
  const fs::path path = draft_.partial() / name;
  // A hard link stores them once, yet leaves every folder complete.
  if (last_frozen_ &&
      link((last_frozen_->folder / name).c_str(), path.c_str()) == 0)
    return last_frozen_->entry;
  return WriteTensors(frozen_, path);
}

absl::StatusOr<v1::Manifest> CheckpointWriter::WriteSlices() {
  const double before = ThreadSeconds();
  VLA_RETURN_IF_ERROR(MakeFolders(draft_.partial()));
  v1::Manifest written;
  for (const Staged& staged : staged_) {
    VLA_ASSIGN_OR_RETURN(
        *written.add_files(),
        WriteTensors(staged.copies, draft_.partial() / staged.file));
  }
  if (!frozen_.empty()) {
    VLA_ASSIGN_OR_RETURN(const v1::Manifest::File entry, WriteFrozen());
    *written.add_files() = entry;
    last_frozen_ = {draft_.folder, entry};
  }
  // Writing competes with training only where that runs on the cores.
  if (shards_.device().is_cpu())
    draft_.lost_seconds += ThreadSeconds() - before;
  return written;
}

absl::Status CheckpointWriter::Publish(const v1::Manifest& slices) {
  v1::Manifest manifest = manifest_;
  manifest.set_step(draft_.checkpoint.step());
  *manifest.mutable_files() = slices.files();
  for (const auto& asset : assets_) {
    VLA_ASSIGN_OR_RETURN(
        *manifest.add_files(),
        WriteListed(draft_.partial() / asset.first, [&](FileWriter& file) {
          return file.Append(asset.second);
        }));
  }
  VLA_RETURN_IF_ERROR(WriteManifest(manifest, draft_.partial()));
  VLA_RETURN_IF_ERROR(PublishFolder(draft_.partial(), draft_.folder));
  for (const v1::Manifest::File& entry : manifest.files())
    draft_.checkpoint.set_bytes(draft_.checkpoint.bytes() + entry.size());
  supervisor_.OnCheckpoint(draft_.checkpoint);
  return absl::OkStatus();
}

absl::StatusOr<SaveCost> CheckpointWriter::Complete(
    const absl::StatusOr<v1::Manifest>& slices) {
  const absl::Status status = slices.ok() ? Publish(*slices) : slices.status();
  if (status.ok())
    return SaveCost{draft_.lost_seconds,
                    absl::ToDoubleSeconds(absl::Now() - draft_.start)};
  // At once, since the coordinator's database may be on the same full disk.
  RemoveAll(draft_.partial()).IgnoreError();
  return WithContext(status, CannotSave(draft_.checkpoint));
}

}  // namespace vla

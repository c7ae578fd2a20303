#include "worker/train/checkpoint_writer.h"

#include <unistd.h>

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

double ThreadSeconds() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
}

}  // namespace

CheckpointWriter::CheckpointWriter(Destination destination,
                                   v1::Manifest manifest, Assets assets,
                                   const TensorMap& weights,
                                   TensorMap optimizer_state,
                                   const Checkpoint* resumed,
                                   Supervisor& supervisor)
    : destination_(std::move(destination)),
      manifest_(std::move(manifest)),
      assets_(std::move(assets)),
      supervisor_(supervisor),
      optimizer_{std::move(optimizer_state), {}} {
  manifest_.set_format_version(kCheckpointFormat);
  for (const auto& [name, tensor] : weights) {
    (tensor.requires_grad() ? trained_.live : frozen_)[name] = tensor.detach();
  }
  double gigabytes = 0;
  for (const auto& [name, tensor] : trained_.live)
    gigabytes += 3e-9 * static_cast<double>(tensor.nbytes());
  cost_ = {gigabytes / 2, gigabytes};
  if (resumed == nullptr) return;
  for (const v1::Manifest::File& entry : resumed->manifest().files()) {
    if (entry.name() == kFrozenFile) last_frozen_ = {resumed->folder(), entry};
  }
}

void CheckpointWriter::Staged::Copy() {
  for (const auto& [name, tensor] : live) {
    at::Tensor& copy = copies[name];
    if (!copy.defined()) copy = HostBufferFor(tensor);
    copy.copy_(tensor);
  }
}

absl::Status CheckpointWriter::Save(int64_t step,
                                    std::vector<std::string> due_suites) {
  VLA_RETURN_IF_ERROR(Finish());
  const absl::Time start = absl::Now();
  trained_.Copy();
  optimizer_.Copy();
  const double paused = absl::ToDoubleSeconds(absl::Now() - start);
  supervisor_.Log(absl::StrFormat("saving step %d; training paused for %.0f ms",
                                  step, paused * 1000));
  writing_ = std::async(
      std::launch::async,
      [=, this, suites = std::move(due_suites)]() -> absl::StatusOr<SaveCost> {
        const double before = ThreadSeconds();
        VLA_RETURN_IF_ERROR(WithContext(
            Write(step, suites),
            absl::StrCat("cannot save the checkpoint of step ", step)));
        // Writing competes with training only where that runs on the cores.
        const bool competes = trained_.live.begin()->second.is_cpu();
        return SaveCost{paused + (competes ? ThreadSeconds() - before : 0),
                        absl::ToDoubleSeconds(absl::Now() - start)};
      });
  return absl::OkStatus();
}

absl::Status CheckpointWriter::Poll() {
  const bool done =
      writing_.valid() &&
      writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return done ? Finish() : absl::OkStatus();
}

absl::Status CheckpointWriter::Finish() {
  if (writing_.valid()) {
    VLA_ASSIGN_OR_RETURN(cost_, writing_.get());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Manifest::File> CheckpointWriter::WriteFrozen(
    const fs::path& draft) const {
  // A hard link stores them once, yet leaves every folder complete.
  if (last_frozen_ && link((last_frozen_->folder / kFrozenFile).c_str(),
                           (draft / kFrozenFile).c_str()) == 0) {
    return last_frozen_->entry;
  }
  return WriteTensors(frozen_, draft / kFrozenFile);
}

absl::StatusOr<int64_t> CheckpointWriter::Fill(int64_t step,
                                               const fs::path& draft,
                                               const fs::path& folder) {
  VLA_RETURN_IF_ERROR(MakeFolders(draft));

  v1::Manifest manifest = manifest_;
  manifest.set_step(step);
  VLA_ASSIGN_OR_RETURN(*manifest.add_files(),
                       WriteTensors(trained_.copies, draft / kTrainedFile));
  VLA_ASSIGN_OR_RETURN(*manifest.add_files(),
                       WriteTensors(optimizer_.copies, draft / kOptimizerFile));
  if (!frozen_.empty()) {
    VLA_ASSIGN_OR_RETURN(const v1::Manifest::File entry, WriteFrozen(draft));
    *manifest.add_files() = entry;
    last_frozen_ = {folder, entry};
  }
  for (const auto& asset : assets_) {
    VLA_ASSIGN_OR_RETURN(
        *manifest.add_files(),
        WriteListed(draft / asset.first, [&](FileWriter& file) {
          return file.Append(asset.second);
        }));
  }
  VLA_RETURN_IF_ERROR(WriteManifest(manifest, draft));
  VLA_RETURN_IF_ERROR(PublishFolder(draft, folder));
  int64_t bytes = 0;
  for (const v1::Manifest::File& entry : manifest.files())
    bytes += entry.size();
  return bytes;
}

absl::Status CheckpointWriter::Write(
    int64_t step, const std::vector<std::string>& due_suites) {
  std::string name = absl::StrFormat("step-%06d", step);
  if (destination_.attempt > 1) {
    absl::StrAppend(&name, "-attempt-", destination_.attempt);
  }
  const fs::path folder = destination_.job_folder / name;
  const fs::path draft = destination_.job_folder / (name + ".partial");
  supervisor_.OnWriting(draft);
  supervisor_.OnWriting(folder);
  const absl::StatusOr<int64_t> bytes = Fill(step, draft, folder);
  if (!bytes.ok()) {
    // At once, since the coordinator's database may be on the same full disk.
    RemoveAll(draft).IgnoreError();
    return bytes.status();
  }

  v1::Checkpoint checkpoint;
  checkpoint.set_step(step);
  checkpoint.set_path(folder.string());
  checkpoint.mutable_due_suites()->Add(due_suites.begin(), due_suites.end());
  checkpoint.set_bytes(*bytes);
  supervisor_.OnCheckpoint(checkpoint);
  return absl::OkStatus();
}

}  // namespace vla

#include "worker/train/export.h"

#include <utility>

#include "worker/train/checkpoint.h"

namespace vla {
namespace {

absl::Status List(const fs::path& path, v1::Manifest& manifest) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  VLA_ASSIGN_OR_RETURN(const uint32_t sum, file.Crc32c());
  v1::Manifest::File& entry = *manifest.add_files();
  entry.set_name(path.filename().string());
  entry.set_size(file.size());
  entry.set_crc32c(sum);
  return absl::OkStatus();
}

// People publish these folders, so it leaves out their paths and commands.
absl::Status AddManifest(v1::Manifest manifest, const Assets& assets,
                         const fs::path& folder) {
  v1::Job& job = *manifest.mutable_job();
  job.clear_output_dir();
  job.clear_evaluation();
  job.clear_pretrained();
  job.mutable_data()->clear_datasets();
  manifest.clear_files();
  VLA_RETURN_IF_ERROR(List(folder / kTrainedFile, manifest));
  for (const auto& [name, content] : assets) {
    if (!Exists(folder / name)) {
      VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / name, content));
    }
    VLA_RETURN_IF_ERROR(List(folder / name, manifest));
  }
  return WriteManifest(manifest, folder);
}

absl::Status KeepOnly(const std::string& dataset, v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const int chosen, ChooseRobot(data, dataset));
  v1::DatasetProfile kept = data.datasets(chosen);
  data.clear_datasets();
  *data.add_datasets() = std::move(kept);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Export(const fs::path& checkpoint,
                                                const std::string& dataset,
                                                const fs::path& to) {
  std::vector<std::string> warnings;
  VLA_RETURN_IF_ERROR(
      WriteFolderAtomically(to, [&](const fs::path& draft) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(
            const Checkpoint opened,
            Checkpoint::Open(checkpoint, Checkpoint::Use::kInference));
        v1::Manifest manifest = opened.manifest();
        if (!dataset.empty()) {
          VLA_RETURN_IF_ERROR(KeepOnly(dataset, *manifest.mutable_data()));
        }
        VLA_ASSIGN_OR_RETURN(const auto model, opened.LoadModel(at::kCPU));
        VLA_ASSIGN_OR_RETURN(const Assets assets, opened.ReadAssets());
        VLA_ASSIGN_OR_RETURN(
            warnings,
            FamilyOf(manifest.job()).Export(manifest, *model, assets, draft));
        return AddManifest(manifest, assets, draft);
      }));
  return warnings;
}

}  // namespace vla

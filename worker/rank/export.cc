#include "worker/rank/commands.h"
#include "worker/train/checkpoint.h"

namespace vla {
namespace {

// Lets the exported folder be served as a checkpoint is. People publish these
// folders, so it leaves out their paths and commands.
absl::Status AddManifest(v1::Manifest manifest, const fs::path& folder) {
  v1::Job& job = *manifest.mutable_job();
  job.clear_output_dir();
  job.clear_evaluation();
  job.mutable_data()->clear_datasets();
  manifest.clear_files();
  VLA_ASSIGN_OR_RETURN(const FileReader weights,
                       FileReader::Open(folder / kTrainedFile));
  VLA_ASSIGN_OR_RETURN(const uint32_t sum, weights.Crc32c());
  v1::Manifest::File& entry = *manifest.add_files();
  entry.set_name(kTrainedFile);
  entry.set_size(weights.size());
  entry.set_crc32c(sum);
  return WriteManifest(manifest, folder);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Export(const fs::path& checkpoint,
                                                const fs::path& to) {
  std::vector<std::string> warnings;
  VLA_RETURN_IF_ERROR(
      WriteFolderAtomically(to, [&](const fs::path& draft) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(
            const Checkpoint opened,
            Checkpoint::Open(checkpoint, Checkpoint::Use::kInference));
        VLA_ASSIGN_OR_RETURN(const auto model, opened.LoadModel(at::kCPU));
        v1::Manifest manifest = opened.manifest();
        VLA_ASSIGN_OR_RETURN(
            warnings, FamilyOf(manifest.job()).Export(manifest, *model, draft));
        return AddManifest(manifest, draft);
      }));
  return warnings;
}

}  // namespace vla

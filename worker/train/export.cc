#include "worker/train/export.h"

#include <algorithm>
#include <utility>

#include "worker/models/adapters.h"
#include "worker/train/checkpoint.h"
#include "worker/train/peft_folder.h"
#include "worker/weights/weights_writer.h"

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
absl::Status AddManifest(v1::Manifest manifest,
                         const std::vector<std::string>& weights,
                         const Assets& assets, const fs::path& folder) {
  v1::Job& job = *manifest.mutable_job();
  job.clear_output_dir();
  job.clear_evaluation();
  job.clear_pretrained();
  job.mutable_data()->clear_datasets();
  manifest.clear_files();
  for (const std::string& name : weights)
    VLA_RETURN_IF_ERROR(List(folder / name, manifest));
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

WeightsFormat Choose(WeightsFormat format, const ExportOptions& options) {
  format.type = options.type.value_or(format.type);
  format.pickled = options.pickled.value_or(format.pickled);
  if (options.max_shard_bytes) format.max_shard_bytes = options.max_shard_bytes;
  return format;
}

absl::StatusOr<Exported> Fill(const fs::path& checkpoint,
                              const ExportOptions& options,
                              const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(const Checkpoint opened,
                       Checkpoint::Open(checkpoint, options.weights));
  v1::Manifest manifest = opened.manifest();
  const Family& family = FamilyOf(manifest.job());
  VLA_ASSIGN_OR_RETURN(const Assets assets, opened.ReadAssets());
  VLA_ASSIGN_OR_RETURN(const auto model, opened.Build());
  VLA_ASSIGN_OR_RETURN(StoredTensors weights, opened.WeightsFor(*model));
  if (options.adapter) {
    VLA_ASSIGN_OR_RETURN(const auto warnings,
                         WritePeftFolder(manifest.job(), *model, weights,
                                         assets, Choose({}, options), folder));
    return Exported{opened.averaged(), warnings};
  }
  VLA_RETURN_IF_ERROR(MergeAdapters(*model, weights));
  manifest.mutable_job()->mutable_train()->clear_lora();
  std::vector<std::string> names;
  for (const nn::Weight& weight : model->Weights())
    names.push_back(weight.name);
  if (!options.dataset.empty())
    VLA_RETURN_IF_ERROR(KeepOnly(options.dataset, *manifest.mutable_data()));

  Exported exported = {opened.averaged(), {}};
  VLA_ASSIGN_OR_RETURN(exported.warnings,
                       family.Export(manifest, weights, assets, folder));
  std::erase_if(
      names, [&](const std::string& name) { return !weights.contains(name); });
  // The family may have added some.
  for (const auto& [name, tensor] : weights) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  VLA_ASSIGN_OR_RETURN(
      const std::vector<std::string> files,
      WriteWeights(weights, names, Choose(family.ExportFormat(), options),
                   folder));
  if (!family.ExportFormat().max_shard_bytes && files[0] != kTrainedFile) {
    exported.warnings.push_back(absl::StrCat(
        "This family's upstream tools look only for ", kTrainedFile,
        ". For them, leave out --max-shard-size and --format."));
  }
  VLA_RETURN_IF_ERROR(AddManifest(manifest, files, assets, folder));
  return exported;
}

}  // namespace

absl::StatusOr<Exported> Export(const fs::path& checkpoint,
                                const ExportOptions& options,
                                const fs::path& to) {
  Exported exported;
  VLA_RETURN_IF_ERROR(
      WriteFolderAtomically(to, [&](const fs::path& draft) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(exported, Fill(checkpoint, options, draft));
        return absl::OkStatus();
      }));
  return exported;
}

}  // namespace vla

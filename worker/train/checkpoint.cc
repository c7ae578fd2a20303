#include "worker/train/checkpoint.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"
#include "worker/models/adapters.h"
#include "worker/weights/weights_file.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

constexpr std::string_view kEnding = ".safetensors";
constexpr std::string_view kSliceMark = ".slice-";

// Which of the four files of tensors it stands for; empty if none.
std::string_view KindOf(const v1::Manifest::File& entry) {
  const std::string& name = entry.name();
  // An export has transformers' names.
  if (name.starts_with("pytorch_model") && name.ends_with(".bin"))
    return kTrainedFile;
  if (!name.ends_with(kEnding)) return "";
  for (const std::string_view kind :
       {kFrozenFile, kTrainedFile, kOptimizerFile, kAverageFile}) {
    if (name.starts_with(kind.substr(0, kind.size() - kEnding.size())))
      return kind;
  }
  return "";
}

bool HasAverage(const v1::Manifest& manifest) {
  return std::ranges::count(manifest.files(), kAverageFile, KindOf) > 0;
}

absl::Status Damaged(const fs::path& path, std::string_view why) {
  return absl::DataLossError(absl::StrCat(path.string(), " is damaged: ", why));
}

absl::StatusOr<v1::Manifest> ReadManifest(const fs::path& folder) {
  const fs::path path = folder / kManifestFile;
  v1::Manifest manifest;
  VLA_RETURN_IF_ERROR(ReadJsonFile(path, manifest));
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 256 << 20));
  const auto sum = ReadFile(folder / kManifestSumFile, 1 << 20);
  const bool whole = sum.ok() && *sum == ManifestSum(text);
  if (manifest.format_version() != kCheckpointFormat) {
    // A restart steps over a damaged checkpoint, but not over a newer one.
    return absl::Status(
        whole ? absl::StatusCode::kFailedPrecondition
              : absl::StatusCode::kDataLoss,
        absl::StrCat(path.string(), " has format version ",
                     manifest.format_version(), ", and this release reads ",
                     kCheckpointFormat, ". Use the release that wrote it."));
  }
  VLA_RETURN_IF_ERROR(sum.status());
  if (!whole) return Damaged(path, "it differs from its checksum");
  if (manifest.job().model().family_case() ==
      v1::ModelSettings::FAMILY_NOT_SET) {
    return absl::FailedPreconditionError(
        path.string() +
        " names no model family that this release has. Use the release that "
        "wrote it.");
  }
  return manifest;
}

absl::Status Verify(const fs::path& folder, const v1::Manifest::File& entry,
                    bool read) {
  if (fs::path(entry.name()).has_parent_path()) {
    return Damaged(folder / kManifestFile, "it lists a file of another folder");
  }
  VLA_ASSIGN_OR_RETURN(const auto file,
                       FileReader::Open(folder / entry.name()));
  if (file.size() != entry.size()) {
    return Damaged(file.path(), absl::StrCat("it has ", file.size(),
                                             " bytes, not ", entry.size()));
  }
  if (!read) return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(const uint32_t sum, file.Crc32c());
  if (sum == entry.crc32c()) return absl::OkStatus();
  return Damaged(file.path(), "it differs from its checksum");
}

}  // namespace

std::string SliceFile(std::string_view file, int shard, int shards) {
  if (shards == 1) return std::string(file);
  file.remove_suffix(kEnding.size());
  return absl::StrCat(file, kSliceMark, shard + 1, "-of-", shards, kEnding);
}

std::string ManifestSum(std::string_view manifest_json) {
  return absl::StrFormat(
      "%08x\n", static_cast<uint32_t>(absl::ComputeCrc32c(manifest_json)));
}

absl::Status WriteManifest(const v1::Manifest& manifest,
                           const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(const std::string json, ToJson(manifest));
  VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / kManifestFile, json));
  return WriteFileAtomically(folder / kManifestSumFile, ManifestSum(json));
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const fs::path& folder,
                                            v1::Weights::Choice weights,
                                            bool check_sums) {
  VLA_ASSIGN_OR_RETURN(v1::Manifest manifest, ReadManifest(folder));
  const bool averaged = weights != v1::Weights::TRAINED && HasAverage(manifest);
  if (weights == v1::Weights::EMA && !averaged) {
    return absl::FailedPreconditionError(
        folder.string() +
        " has no moving average of the weights. Choose the trained ones, or "
        "train with train.ema.decay.");
  }
  for (const v1::Manifest::File& entry : manifest.files()) {
    const std::string_view kind = KindOf(entry);
    if (kind != kOptimizerFile &&
        kind != (averaged ? kTrainedFile : kAverageFile))
      VLA_RETURN_IF_ERROR(Verify(folder, entry, check_sums));
  }
  return Checkpoint(folder, std::move(manifest), averaged);
}

absl::StatusOr<Checkpoint> Checkpoint::OpenToResume(const fs::path& folder,
                                                    const Collective& ranks) {
  absl::StatusOr<v1::Manifest> manifest = ReadManifest(folder);
  absl::Status seen = manifest.status();
  for (int i = 0; seen.ok() && i < manifest->files_size(); ++i)
    seen = Verify(folder, manifest->files(i), /*read=*/false);
  if (!seen.ok() && !absl::IsDataLoss(seen) && !absl::IsNotFound(seen))
    return seen;
  if (!ranks.AllAgree(seen.ok() ? 1 : 0))
    return absl::UnavailableError("only some ranks can read " +
                                  folder.string());
  VLA_RETURN_IF_ERROR(seen);
  for (int i = ranks.rank(); seen.ok() && i < manifest->files_size();
       i += ranks.size())
    seen = Verify(folder, manifest->files(i), /*read=*/true);
  VLA_RETURN_IF_ERROR(ranks.FirstError(seen));
  return Checkpoint(folder, *std::move(manifest), /*averaged=*/false);
}

absl::StatusOr<StoredTensors> Checkpoint::TensorsOf(
    const std::vector<std::string_view>& kinds) const {
  StoredTensors tensors;
  StoredTensors slices;
  for (const v1::Manifest::File& entry : manifest_.files()) {
    if (std::ranges::count(kinds, KindOf(entry)) == 0) continue;
    VLA_ASSIGN_OR_RETURN(StoredTensors own,
                         OpenWeights(folder_ / entry.name()));
    (absl::StrContains(entry.name(), kSliceMark) ? slices : tensors).merge(own);
  }
  VLA_ASSIGN_OR_RETURN(StoredTensors joined,
                       WithContext(JoinSlices(slices), folder_.string()));
  tensors.merge(joined);
  return tensors;
}

absl::StatusOr<StoredTensors> Checkpoint::Weights() const {
  VLA_ASSIGN_OR_RETURN(
      StoredTensors weights,
      TensorsOf({averaged_ ? kAverageFile : kTrainedFile, kFrozenFile}));
  std::erase_if(weights,
                [](const auto& entry) { return nn::IsCopy(entry.first); });
  return weights;
}

absl::StatusOr<StoredTensors> Checkpoint::WeightsFor(const Model& model) const {
  VLA_ASSIGN_OR_RETURN(StoredTensors weights, Weights());
  TensorSlices outlines;
  for (const auto& [name, tensor] : model.Tensors())
    outlines[name].shape = tensor.sizes().vec();
  // An export has no optimizer, and may have tensors that only upstream wants.
  if (std::ranges::count(manifest_.files(), kOptimizerFile, KindOf) == 0) {
    std::erase_if(weights, [&](const auto& entry) {
      return !outlines.contains(entry.first);
    });
  }
  VLA_RETURN_IF_ERROR(CheckFit(weights, outlines));
  return weights;
}

absl::StatusOr<StoredTensors> Checkpoint::MergedWeights() const {
  if (!manifest_.job().train().has_lora()) return Weights();
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, Build());
  VLA_ASSIGN_OR_RETURN(StoredTensors weights, WeightsFor(*model));
  VLA_RETURN_IF_ERROR(MergeAdapters(*model, weights));
  return weights;
}

absl::Status Checkpoint::CheckFit(const StoredTensors& stored,
                                  const TensorSlices& targets) const {
  const auto unfit = [&](const auto&... why) {
    return absl::FailedPreconditionError(
        absl::StrCat(folder_.string(), why...));
  };
  for (const auto& [name, target] : targets) {
    const auto found = stored.find(name);
    if (found == stored.end()) return unfit(" lacks the model's tensor ", name);
    if (found->second.shape() != target.shape) {
      return unfit(": ", name, " is ", FormatShape(found->second.shape()),
                   ", but the model needs ", FormatShape(target.shape));
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (!targets.contains(name))
      return unfit(" has ", Quoted(name), ", which the model lacks");
  }
  return absl::OkStatus();
}

absl::Status Checkpoint::Read(const std::vector<std::string_view>& kinds,
                              const TensorSlices& targets) const {
  VLA_ASSIGN_OR_RETURN(const StoredTensors tensors, TensorsOf(kinds));
  VLA_RETURN_IF_ERROR(CheckFit(tensors, targets));
  for (const auto& [name, target] : targets)
    VLA_RETURN_IF_ERROR(target.ReadFrom(tensors.at(name)));
  return absl::OkStatus();
}

absl::Status Checkpoint::Restore(const TrainingState& state) const {
  VLA_RETURN_IF_ERROR(Read({kTrainedFile, kFrozenFile}, state.Weights()));
  VLA_RETURN_IF_ERROR(Read({kOptimizerFile}, state.optimizer));
  if (state.average.empty()) return absl::OkStatus();
  return Read({HasAverage(manifest_) ? kAverageFile : kTrainedFile},
              state.average);
}

absl::StatusOr<Assets> Checkpoint::ReadAssets() const {
  Assets assets;
  for (const v1::Manifest::File& entry : manifest_.files()) {
    if (!KindOf(entry).empty() || IsShardIndex(entry.name())) continue;
    VLA_ASSIGN_OR_RETURN(assets[entry.name()],
                         ReadFile(folder_ / entry.name(), entry.size()));
  }
  return assets;
}

absl::StatusOr<std::unique_ptr<Model>> Checkpoint::Build() const {
  VLA_ASSIGN_OR_RETURN(const Assets assets, ReadAssets());
  return BuildModel(manifest_.job(), manifest_.data(), assets);
}

absl::StatusOr<std::unique_ptr<Model>> Checkpoint::LoadModel(
    at::Device device) const {
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<Model> model, Build());
  VLA_ASSIGN_OR_RETURN(const StoredTensors weights, WeightsFor(*model));
  for (const auto& [name, tensor] : model->Tensors()) {
    tensor.set_requires_grad(false);
    tensor.set_data(at::empty_like(tensor, device));
    VLA_RETURN_IF_ERROR(weights.at(name).ReadInto(tensor));
  }
  model->SetTraining(false);
  return model;
}

}  // namespace vla

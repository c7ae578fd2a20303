#include "worker/train/checkpoint.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"

namespace vla {
namespace {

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

absl::Status Verify(const fs::path& folder, const v1::Manifest::File& entry) {
  if (fs::path(entry.name()).has_parent_path()) {
    return Damaged(folder / kManifestFile, "it lists a file of another folder");
  }
  VLA_ASSIGN_OR_RETURN(const auto file,
                       FileReader::Open(folder / entry.name()));
  if (file.size() != entry.size()) {
    return Damaged(file.path(), absl::StrCat("it has ", file.size(),
                                             " bytes, not ", entry.size()));
  }
  VLA_ASSIGN_OR_RETURN(const uint32_t sum, file.Crc32c());
  if (sum == entry.crc32c()) return absl::OkStatus();
  return Damaged(file.path(), "it differs from its checksum");
}

}  // namespace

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

absl::StatusOr<Checkpoint> Checkpoint::Open(const fs::path& folder, Use use) {
  VLA_ASSIGN_OR_RETURN(v1::Manifest manifest, ReadManifest(folder));
  for (const v1::Manifest::File& entry : manifest.files()) {
    if (use == Use::kResume || entry.name() != kOptimizerFile) {
      VLA_RETURN_IF_ERROR(Verify(folder, entry));
    }
  }
  return Checkpoint(folder, std::move(manifest));
}

absl::Status Checkpoint::ReadFiles(std::string_view prefix,
                                   TensorMap targets) const {
  for (const v1::Manifest::File& entry : manifest_.files()) {
    if (!entry.name().starts_with(prefix)) continue;
    const fs::path path = folder_ / entry.name();
    VLA_ASSIGN_OR_RETURN(const auto reader, SafetensorsReader::Open(path));
    for (const std::string& name : reader.Names()) {
      const auto target = targets.extract(name);
      if (target.empty()) {
        return absl::FailedPreconditionError(absl::StrCat(
            path.string(), " has ", Quoted(name), ", which the model lacks"));
      }
      VLA_RETURN_IF_ERROR(reader.ReadInto(name, target.mapped()));
    }
  }
  if (targets.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      folder_.string(), " lacks ", Counted(std::ssize(targets), "tensor"),
      " of the model, such as ", targets.begin()->first));
}

absl::Status Checkpoint::ReadWeights(const TensorMap& targets) const {
  return ReadFiles("model", targets);
}

absl::Status Checkpoint::ReadOptimizerState(const TensorMap& targets) const {
  return ReadFiles("optimizer", targets);
}

absl::StatusOr<Assets> Checkpoint::ReadAssets() const {
  Assets assets;
  for (const v1::Manifest::File& entry : manifest_.files()) {
    if (entry.name().ends_with(".safetensors")) continue;
    VLA_ASSIGN_OR_RETURN(assets[entry.name()],
                         ReadFile(folder_ / entry.name(), entry.size()));
  }
  return assets;
}

absl::StatusOr<std::unique_ptr<Model>> Checkpoint::LoadModel(
    at::Device device) const {
  VLA_ASSIGN_OR_RETURN(const Assets assets, ReadAssets());
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                       FamilyOf(manifest_.job())
                           .Build(manifest_.job(), manifest_.data(), assets));
  model->Allocate(device);
  VLA_RETURN_IF_ERROR(ReadWeights(model->Tensors()));
  model->SetTraining(false);
  for (const auto& [name, tensor] : model->Tensors()) {
    tensor.set_requires_grad(false);
  }
  return model;
}

}  // namespace vla

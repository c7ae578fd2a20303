// A checkpoint's folder, and reading it. docs/formats.md has the format.
#ifndef VLA_WORKER_TRAIN_CHECKPOINT_H_
#define VLA_WORKER_TRAIN_CHECKPOINT_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "worker/models/model.h"

namespace vla {

inline constexpr int kCheckpointFormat = 1;

inline constexpr char kManifestFile[] = "manifest.json";
inline constexpr char kManifestSumFile[] = "manifest.crc32c";
inline constexpr char kTrainedFile[] = "model.safetensors";
inline constexpr char kFrozenFile[] = "model-frozen.safetensors";
inline constexpr char kOptimizerFile[] = "optimizer.safetensors";

// The content of kManifestSumFile.
std::string ManifestSum(std::string_view manifest_json);
// Writes kManifestFile and kManifestSumFile, and syncs them.
absl::Status WriteManifest(const v1::Manifest& manifest,
                           const fs::path& folder);

// A checkpoint whose files have been checked against their sums.
class Checkpoint {
 public:
  enum class Use : uint8_t { kInference, kResume };

  // DataLoss or NotFound if it is damaged. Inference needs no optimizer file.
  static absl::StatusOr<Checkpoint> Open(const fs::path& folder, Use use);

  const fs::path& folder() const { return folder_; }
  const v1::Manifest& manifest() const { return manifest_; }

  // These fill every target, and refuse a stored tensor that has none.
  absl::Status ReadWeights(const TensorMap& targets) const;
  absl::Status ReadOptimizerState(const TensorMap& targets) const;
  // The files that hold neither.
  absl::StatusOr<Assets> ReadAssets() const;

  // The model with its weights, set for inference.
  absl::StatusOr<std::unique_ptr<Model>> LoadModel(at::Device device) const;

 private:
  Checkpoint(fs::path folder, v1::Manifest manifest)
      : folder_(std::move(folder)), manifest_(std::move(manifest)) {}
  absl::Status ReadFiles(std::string_view prefix, TensorMap targets) const;

  fs::path folder_;
  v1::Manifest manifest_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_CHECKPOINT_H_

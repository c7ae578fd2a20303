// A checkpoint's folder, and reading it. docs/formats.md has the format.
#ifndef VLA_WORKER_TRAIN_CHECKPOINT_H_
#define VLA_WORKER_TRAIN_CHECKPOINT_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "worker/collective/collective.h"
#include "worker/models/model.h"
#include "worker/train/training_state.h"

namespace vla {

inline constexpr int kCheckpointFormat = 1;

inline constexpr char kManifestFile[] = "manifest.json";
inline constexpr char kManifestSumFile[] = "manifest.crc32c";
inline constexpr char kTrainedFile[] = "model.safetensors";
inline constexpr char kFrozenFile[] = "model-frozen.safetensors";
inline constexpr char kOptimizerFile[] = "optimizer.safetensors";
inline constexpr char kAverageFile[] = "ema.safetensors";

// What stands for one of those four where several ranks write their slices:
// "model.slice-1-of-4.safetensors" for the first of four.
std::string SliceFile(std::string_view file, int shard, int shards);

// The content of kManifestSumFile.
std::string ManifestSum(std::string_view manifest_json);
// Writes kManifestFile and kManifestSumFile, and syncs them.
absl::Status WriteManifest(const v1::Manifest& manifest,
                           const fs::path& folder);

// A checkpoint whose files have been checked against their sums.
class Checkpoint {
 public:
  // Each is DataLoss or NotFound if the checkpoint is damaged.
  // For inference, which needs no optimizer file. Leave the sums only to
  // another process that checks them before the weights have any effect.
  static absl::StatusOr<Checkpoint> Open(
      const fs::path& folder, v1::Weights::Choice weights = v1::Weights::AUTO,
      bool check_sums = true);
  // Collective. The ranks share out the reading. Unavailable if some of them
  // lack files that others have.
  static absl::StatusOr<Checkpoint> OpenToResume(const fs::path& folder,
                                                 const Collective& ranks);

  const fs::path& folder() const { return folder_; }
  const v1::Manifest& manifest() const { return manifest_; }
  // Whether the weights for inference are the moving average.
  bool averaged() const { return averaged_; }

  // Those for inference, with the frozen ones.
  absl::StatusOr<StoredTensors> Weights() const;
  // The same, checked against the model that Build() gave.
  absl::StatusOr<StoredTensors> WeightsFor(const Model& model) const;
  // The same, with any adapters folded into their matrices.
  absl::StatusOr<StoredTensors> MergedWeights() const;
  // Fills every slice, and refuses a stored tensor that has none. A moving
  // average that the checkpoint lacks starts at its weights.
  absl::Status Restore(const TrainingState& state) const;
  // The files that hold no tensors.
  absl::StatusOr<Assets> ReadAssets() const;

  // The model, with no memory for its weights.
  absl::StatusOr<std::unique_ptr<Model>> Build() const;
  // The model with its weights, set for inference.
  absl::StatusOr<std::unique_ptr<Model>> LoadModel(at::Device device) const;

 private:
  Checkpoint(fs::path folder, v1::Manifest manifest, bool averaged)
      : folder_(std::move(folder)),
        manifest_(std::move(manifest)),
        averaged_(averaged) {}

  // Those of all files that stand for `kinds`, such as kTrainedFile.
  absl::StatusOr<StoredTensors> TensorsOf(
      const std::vector<std::string_view>& kinds) const;
  absl::Status CheckFit(const StoredTensors& stored,
                        const TensorSlices& targets) const;
  absl::Status Read(const std::vector<std::string_view>& kinds,
                    const TensorSlices& targets) const;

  fs::path folder_;
  v1::Manifest manifest_;
  bool averaged_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_CHECKPOINT_H_

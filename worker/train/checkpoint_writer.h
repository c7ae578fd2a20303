#ifndef VLA_WORKER_TRAIN_CHECKPOINT_WRITER_H_
#define VLA_WORKER_TRAIN_CHECKPOINT_WRITER_H_

#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "worker/train/checkpoint.h"
#include "worker/train/save_spacing.h"
#include "worker/train/supervisor.h"

namespace vla {

// Saves checkpoints in the background. Training pauses only for a copy in
// memory, unless the save before is still being written. Not thread-safe.
class CheckpointWriter {
 public:
  struct Destination {
    fs::path job_folder;
    // Part of a folder's name, so that no attempt overwrites another's.
    int attempt = 1;
  };

  // `manifest` lacks only the step and the files. `weights` and
  // `optimizer_state` are the live tensors; weights that need no gradient never
  // change. If `resumed` is given, it holds the same frozen weights.
  CheckpointWriter(Destination destination, v1::Manifest manifest,
                   Assets assets, const TensorMap& weights,
                   TensorMap optimizer_state, const Checkpoint* resumed,
                   Supervisor& supervisor);

  // Each of these returns the error of an earlier save, once.
  absl::Status Save(int64_t step, std::vector<std::string> due_suites = {});
  absl::Status Poll();
  absl::Status Finish();

  // As measured in the last save that has ended, and before that a guess.
  SaveCost cost() const { return cost_; }

 private:
  // Live tensors, and their copies from the moment of the last Save().
  struct Staged {
    void Copy();

    TensorMap live;
    TensorMap copies;
  };
  struct FrozenFile {
    fs::path folder;
    v1::Manifest::File entry;
  };

  absl::Status Write(int64_t step, const std::vector<std::string>& due_suites);
  absl::StatusOr<int64_t> Fill(int64_t step, const fs::path& draft,
                               const fs::path& folder);
  absl::StatusOr<v1::Manifest::File> WriteFrozen(const fs::path& draft) const;

  Destination destination_;
  v1::Manifest manifest_;
  Assets assets_;
  Supervisor& supervisor_;
  Staged trained_;
  Staged optimizer_;
  TensorMap frozen_;
  // In the newest checkpoint, which nobody deletes.
  std::optional<FrozenFile> last_frozen_;
  SaveCost cost_;
  // Last, so that its destructor waits before the rest is destroyed.
  std::future<absl::StatusOr<SaveCost>> writing_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_CHECKPOINT_WRITER_H_

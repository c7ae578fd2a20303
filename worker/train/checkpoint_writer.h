#ifndef VLA_WORKER_TRAIN_CHECKPOINT_WRITER_H_
#define VLA_WORKER_TRAIN_CHECKPOINT_WRITER_H_

#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "worker/train/checkpoint.h"
#include "worker/train/save_spacing.h"
#include "worker/train/supervisor.h"

namespace vla {

// Saves checkpoints in the background. Training pauses only for a copy in
// memory, unless the save before is still being written. Not thread-safe.
//
// Each of the shards has a writer, and writes only its own slices. Once all
// have, the first adds the manifest and reports the checkpoint. The writers
// must make the same calls in the same order, but for Poll() and writing().
class CheckpointWriter {
 public:
  struct Destination {
    fs::path job_folder;
    // Part of a folder's name, so that no attempt overwrites another's.
    int attempt = 1;
  };

  // `manifest` lacks only the step and the files. If `resumed` is given, it
  // holds the same frozen weights.
  CheckpointWriter(Destination destination, v1::Manifest manifest,
                   Assets assets, const TrainingState& state,
                   const Checkpoint* resumed, Collective shards,
                   Supervisor& supervisor);

  // Whether this rank's slices are still on their way to the disk.
  bool writing() const;

  // Each of these returns the error of an earlier save, once.
  absl::Status Save(int64_t step, std::vector<std::string> due_suites = {});
  // Has the checkpoint completed. Call it once no shard is writing(), or it
  // waits for them.
  absl::Status Commit();
  absl::Status Poll();
  // Waits until the first shard has reported the checkpoint.
  absl::Status Finish();

  // As measured in the last save that has ended, and before that a guess.
  SaveCost cost() const { return cost_; }

 private:
  // A file's live tensors, and their copies from the moment of the last Save().
  struct Staged {
    std::string file;
    TensorMap live;
    TensorMap copies;
  };
  struct FrozenFile {
    fs::path folder;
    v1::Manifest::File entry;
  };
  // A save that is under way.
  struct Draft {
    fs::path partial() const { return folder.string() + ".partial"; }

    fs::path folder;
    v1::Checkpoint checkpoint;
    absl::Time start;
    // What it has taken from training.
    double lost_seconds = 0;
  };

  std::string OwnFile(std::string_view file) const;
  TensorMap OwnTensors(const TensorSlices& slices) const;
  // The result has only `files`.
  absl::StatusOr<v1::Manifest> WriteSlices();
  absl::StatusOr<v1::Manifest::File> WriteFrozen() const;
  absl::StatusOr<SaveCost> Complete(const absl::StatusOr<v1::Manifest>& slices);
  absl::Status Publish(const v1::Manifest& slices);

  Destination destination_;
  v1::Manifest manifest_;
  Assets assets_;
  Collective shards_;
  Supervisor& supervisor_;
  std::vector<Staged> staged_;
  TensorMap frozen_;
  // In the newest checkpoint, which nobody deletes.
  std::optional<FrozenFile> last_frozen_;
  SaveCost cost_;
  Draft draft_;
  // Last, so that their destructors wait before the rest is destroyed.
  std::future<absl::StatusOr<v1::Manifest>> slices_;
  std::future<absl::StatusOr<SaveCost>> completion_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_CHECKPOINT_WRITER_H_

#ifndef VLA_WORKER_TRAIN_TRAINER_H_
#define VLA_WORKER_TRAIN_TRAINER_H_

#include "worker/train/run.h"

namespace vla {

// Trains until the job's last step, or until any rank is asked to stop, and
// returns once that step's checkpoint is on disk. Every rank calls it.
// LibTorch's exceptions and PeerLost pass through.
absl::Status Train(const Run& run);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_TRAINER_H_

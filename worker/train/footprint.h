// The memory and disk that training a model takes.
#ifndef VLA_WORKER_TRAIN_FOOTPRINT_H_
#define VLA_WORKER_TRAIN_FOOTPRINT_H_

#include <cstdint>

#include "proto/job.pb.h"
#include "worker/nn/module.h"

namespace vla {

struct ParameterCounts {
  int64_t trained = 0;
  int64_t frozen = 0;
  int64_t buffers = 0;
};

// These read only shapes, and which parameters require a gradient.
ParameterCounts CountParameters(const nn::Module& model);

// In bytes, for one rank.
struct Footprint {
  // On the device: weights, gradients and the optimizer's state, with the
  // buffers of their exchange. No activations.
  int64_t state = 0;
  // In the host's memory, if the rank writes checkpoints.
  int64_t copy_for_saving = 0;
};

// `shards` counts only if `settings` has a sharding.
Footprint FootprintOf(const nn::Module& model,
                      const v1::TrainSettings& settings, int shards);

// Of the tensors that every checkpoint stores anew.
int64_t CheckpointBytes(const ParameterCounts& counts,
                        const v1::TrainSettings& settings);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_FOOTPRINT_H_

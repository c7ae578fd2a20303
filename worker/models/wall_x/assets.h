// Settles a new run's configuration, statistics and tokenizers.
#ifndef VLA_WORKER_MODELS_WALL_X_ASSETS_H_
#define VLA_WORKER_MODELS_WALL_X_ASSETS_H_

#include "worker/models/model.h"

namespace vla::wall_x {

// As Family::Begin().
absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    v1::DataProfile& data);

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_ASSETS_H_

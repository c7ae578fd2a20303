// The pretrained models that Wall-X starts from: Qwen2.5-VL and Wall-OSS.
#ifndef VLA_WORKER_MODELS_WALL_X_SOURCES_H_
#define VLA_WORKER_MODELS_WALL_X_SOURCES_H_

#include "worker/models/model.h"
#include "worker/models/wall_x/config.h"

namespace vla::wall_x {

// From `config_path`, or else the source. Empty if there is neither.
absl::StatusOr<Config> ReadSourceConfig(const v1::Job& job);

// As Family::RulesFor().
absl::StatusOr<LoadRules> RulesForSource(const v1::Job& job,
                                         const StoredTensors& tensors);

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_SOURCES_H_

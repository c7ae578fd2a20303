// Upstream's statistics file: {robot: {group: {min: [...], delta: [...]}}}.
#ifndef VLA_WORKER_MODELS_WALL_X_STATISTICS_H_
#define VLA_WORKER_MODELS_WALL_X_STATISTICS_H_

#include "proto/checkpoint.pb.h"
#include "worker/models/wall_x/config.h"

namespace vla::wall_x {

// For each robot that the job gives a file, replaces the measured ranges of its
// state and action. Every element must be in the file.
absl::Status ApplyStatisticsFiles(const Config& config, v1::DataProfile& data);

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_STATISTICS_H_

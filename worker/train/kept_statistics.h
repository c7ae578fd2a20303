#ifndef VLA_WORKER_TRAIN_KEPT_STATISTICS_H_
#define VLA_WORKER_TRAIN_KEPT_STATISTICS_H_

#include "common/base/status.h"
#include "proto/checkpoint.pb.h"

namespace vla {

// Gives `data` the statistics of the source that has `keep_statistics`, if one
// has: a checkpoint, an export, or a folder that LeRobot saved. Fails unless
// the model will then normalise as the source did.
absl::Status KeepStatistics(const v1::Job& job, v1::DataProfile& data);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_KEPT_STATISTICS_H_

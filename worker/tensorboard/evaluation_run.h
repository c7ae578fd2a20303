// Each suite is a run of its own, inside that of training, because its results
// come late, from any host, and must outlast training's restarts.
#ifndef VLA_WORKER_TENSORBOARD_EVALUATION_RUN_H_
#define VLA_WORKER_TENSORBOARD_EVALUATION_RUN_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "proto/worker.pb.h"

namespace vla::tensorboard {

// Adds a file with the result's values and pictures. Results may come in any
// order of steps, and one for the same step replaces the earlier. A picture
// that is unreadable or too large is left out, and named in the error.
absl::Status WriteEvaluation(const v1::Assignment& assignment,
                             const v1::EvaluationResult& result,
                             absl::Time time);

}  // namespace vla::tensorboard

#endif  // VLA_WORKER_TENSORBOARD_EVALUATION_RUN_H_

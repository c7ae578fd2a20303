// What the ranks settle before their first step.
#ifndef VLA_WORKER_TRAIN_STARTING_POINT_H_
#define VLA_WORKER_TRAIN_STARTING_POINT_H_

#include <optional>

#include "worker/train/run.h"

namespace vla {

struct StartingPoint {
  // The newest that is whole; none if the run was offered none.
  std::optional<Checkpoint> checkpoint;
  // The data set's, with the statistics that the job began with.
  v1::DataProfile data;
  Assets assets = {};
};

// Collective. Fails if the ranks do not share the output folder or the data, if
// every checkpoint is damaged, or if the data has changed without leave.
absl::StatusOr<StartingPoint> FindStartingPoint(const Run& run);

// If the two round differently.
void WarnOfMove(const Run& run, const v1::Platform& then,
                const v1::Platform& now);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_STARTING_POINT_H_

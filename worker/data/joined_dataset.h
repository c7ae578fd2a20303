// A folder of data sets, as one.
#ifndef VLA_WORKER_DATA_JOINED_DATASET_H_
#define VLA_WORKER_DATA_JOINED_DATASET_H_

#include <memory>
#include <vector>

#include "worker/data/dataset.h"

namespace vla {

// If `root` is no data set itself, but has a LeRobot one among its folders: all
// of its folders that are not hidden, in the order of their names' bytes.
std::vector<fs::path> DatasetsIn(const fs::path& root);

// Their episodes end to end, with the features that all of them have alike. The
// numbers of each one's episodes go on from the highest of the one before.
// Fails if any of them does.
absl::StatusOr<std::unique_ptr<Dataset>> OpenJoined(
    const std::vector<fs::path>& members, const Wanted& wanted);

}  // namespace vla

#endif  // VLA_WORKER_DATA_JOINED_DATASET_H_

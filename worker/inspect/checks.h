// The parts of CheckDataset. Each takes a data set that has episodes.
#ifndef VLA_WORKER_INSPECT_CHECKS_H_
#define VLA_WORKER_INSPECT_CHECKS_H_

#include <map>
#include <string>

#include "worker/data/lerobot_dataset.h"

namespace vla {

struct MeasuredVector : StoredDataset::Salvage {
  // Of the whole episodes; empty if there is none.
  v1::Feature::Statistics statistics = {};
};
using MeasuredVectors = std::map<std::string, MeasuredVector>;

// All but those too wide to be a model's input, such as point clouds.
MeasuredVectors MeasureVectors(const StoredDataset& dataset);

// Values that are missing or not finite.
void CheckValues(const StoredDataset& dataset, const MeasuredVectors& vectors,
                 Findings& findings);

// Dimensions that are constant, or nearly so.
void CheckSpreads(const StoredDataset& dataset, const MeasuredVectors& vectors,
                  Findings& findings);

// We do not use them, but other programs do.
void CheckStoredStatistics(const LeRobotDataset& dataset,
                           const MeasuredVectors& vectors, Findings& findings);

// Frames that are damaged, black or frozen. Returns how many were decoded.
int64_t CheckCameras(const StoredDataset& dataset, bool deep,
                     Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_INSPECT_CHECKS_H_

#ifndef VLA_WORKER_DATA_LEROBOT_FEATURES_H_
#define VLA_WORKER_DATA_LEROBOT_FEATURES_H_

#include "worker/data/lerobot_index.h"

namespace vla {

// The cameras and columns that the files have, at the sizes that they have
// there: first those that are declared, in that order. Without bookkeeping
// columns and instructions. `pictures` reads the first picture of a camera that
// is stored in Parquet.
v1::DatasetProfile SurveyFeatures(const LeRobotLayout& layout,
                                  const LeRobotIndex& index,
                                  const Wanted& wanted, FrameReader& pictures,
                                  Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_FEATURES_H_

#ifndef VLA_WORKER_MODELS_ACT_EXPORT_H_
#define VLA_WORKER_MODELS_ACT_EXPORT_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla::act {

// Family::Export(): LeRobot's ACT for one robot, which acts as the model does
// for that robot.
absl::StatusOr<std::vector<std::string>> Export(v1::Manifest& manifest,
                                                StoredTensors& weights,
                                                const fs::path& folder);

}  // namespace vla::act

#endif  // VLA_WORKER_MODELS_ACT_EXPORT_H_

// The folder that LeRobot's `from_pretrained` and its processors load, but for
// its weights.
#ifndef VLA_WORKER_MODELS_LEROBOT_FOLDER_H_
#define VLA_WORKER_MODELS_LEROBOT_FOLDER_H_

#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "worker/models/model.h"

namespace vla {

// `config` has the policy's type and own settings; the features and their
// normalisation are added to it. Cameras are declared at their stored size, and
// the preprocessor resizes them as training did. Returns warnings.
// REQUIRES: the manifest has one data set, in its own layout.
absl::StatusOr<std::vector<std::string>> WriteLeRobotFolder(
    const v1::Manifest& manifest, nlohmann::ordered_json config,
    const fs::path& folder);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_LEROBOT_FOLDER_H_

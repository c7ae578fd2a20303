// The folder that LeRobot's `from_pretrained` and its processors load, but for
// its weights.
#ifndef VLA_WORKER_MODELS_LEROBOT_FOLDER_H_
#define VLA_WORKER_MODELS_LEROBOT_FOLDER_H_

#include <string>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "worker/models/model.h"

namespace vla {

// A tensor that has an axis along one of the robot's vectors.
struct RobotAxis {
  const char* tensor;
  const char* feature;
  int axis;
};

// Makes `data` the profile of a model for its only robot, in that robot's own
// layout. Returns the robot as it was.
absl::StatusOr<v1::DatasetProfile> ReduceToOneRobot(v1::DataProfile& data);

struct LeRobotPolicy {
  // Its type and own settings. The features and their normalisation are added.
  nlohmann::ordered_json config;
  // Otherwise the preprocessor leaves their values as they are.
  bool imagenet_pictures = true;
  // These are declared first, in this order.
  std::vector<std::string> cameras = {};
  // The preprocessor's, after it normalises: their names and settings.
  std::vector<std::pair<std::string, nlohmann::ordered_json>> last_steps = {};
};

// Cameras are declared at their stored size, and the preprocessor resizes them
// as training did. Returns warnings.
// REQUIRES: the manifest's data is from ReduceToOneRobot().
absl::StatusOr<std::vector<std::string>> WriteLeRobotFolder(
    const v1::Manifest& manifest, const LeRobotPolicy& policy,
    const fs::path& folder);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_LEROBOT_FOLDER_H_

#ifndef VLA_COMMON_LEROBOT_LEROBOT_JOB_H_
#define VLA_COMMON_LEROBOT_LEROBOT_JOB_H_

#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

struct ConvertedJob {
  // Of a valid job file.
  std::string text;
  // A printable line for each setting that it does not follow.
  std::vector<std::string> left_out;
};

// The job that repeats a run of lerobot-train. `config` is its
// train_config.json, or that file's folder. `dataset`, unless empty, replaces
// the run's. Relative paths start at the current folder.
//
// What is particular to a policy is in its family's lerobot.jsonc, a list of
// sections that add up. A section has any of:
//   types         the policies that it is for, named as under `model`
//   same          keys of `policy` that the family has too
//   cases         [key, value, settings]: what the job gets for that value
//   idle          keys whose value changes nothing that is learnt
//   rates         {key: pattern}: parameters with a learning rate of their own
//   always        settings that every such job gets
//   camera_order  the setting that lists the cameras
//   lora_targets  what LeRobot adapts by default
// Keys and settings are dotted, and {type} in a setting is the policy's.
absl::StatusOr<ConvertedJob> JobFromLeRobot(const fs::path& config,
                                            const std::string& dataset);

}  // namespace vla

#endif  // VLA_COMMON_LEROBOT_LEROBOT_JOB_H_

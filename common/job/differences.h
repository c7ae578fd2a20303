// The settings that tell jobs apart.
#ifndef VLA_COMMON_JOB_DIFFERENCES_H_
#define VLA_COMMON_JOB_DIFFERENCES_H_

#include <span>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "proto/job.pb.h"

namespace vla {

struct Difference {
  // Dotted, as --set takes it: "data.datasets.0.path".
  std::string key;
  // For each job: a number, a boolean, a text, a list of those, or null if the
  // job has no such setting.
  std::vector<nlohmann::ordered_json> values;
};

// In the order of the job file's schema. `name` and `group` are no settings,
// and a device or a number of threads that a job's first attempt has yet to
// choose differs from nothing. Lists of texts that have one length differ by
// the entry: "command.run.5". REQUIRES: the jobs have their defaults.
std::vector<Difference> DifferingSettings(std::span<const v1::Job> jobs);

// One of `values` as a job file would spell it, and "-" for null. It is not
// made printable.
std::string SettingText(const nlohmann::ordered_json& value);

// For each dotted key, its shortest ending that no other has, and that does not
// start with a list's index: "lr" for "train.optimizer.lr".
std::vector<std::string> ShortKeys(std::span<const std::string> keys);

}  // namespace vla

#endif  // VLA_COMMON_JOB_DIFFERENCES_H_

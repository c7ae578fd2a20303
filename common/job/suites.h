// What a job's `evaluation` section means, beyond its keys' own rules.
#ifndef VLA_COMMON_JOB_SUITES_H_
#define VLA_COMMON_JOB_SUITES_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/job/schema.h"
#include "proto/job.pb.h"

namespace vla {

// Adds the validation suite if the job has a split but lists none, and gives
// every suite its name and schedule. Idempotent.
void CompleteSuites(v1::Job& job);

// REQUIRES: `job` has its defaults, and keeps the rules of its keys.
void CheckSuites(const v1::Job& job, std::vector<Problem>& problems);

// The error names the suites that there are.
absl::StatusOr<const v1::Suite*> FindSuite(const v1::Job& job,
                                           std::string_view name);

// For a feature of the policy, the keys of a client's observation that hold it.
using KeyMap = std::map<std::string, std::vector<std::string>>;

// From entries FEATURE=KEY, or FEATURE=KEY+KEY for vectors that are joined.
absl::StatusOr<KeyMap> ParseKeyMap(
    const google::protobuf::RepeatedPtrField<std::string>& entries);

}  // namespace vla

#endif  // VLA_COMMON_JOB_SUITES_H_

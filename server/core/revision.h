#ifndef VLA_SERVER_CORE_REVISION_H_
#define VLA_SERVER_CORE_REVISION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/state.pb.h"

namespace vla {

struct Revision {
  // With every default, and with what the first attempt pinned.
  v1::Job job;
  // 0 until the ranks have read the data set.
  int64_t total_steps = 0;
  // For the user: each change, and what becomes of the learning rate.
  std::vector<std::string> notes = {};
};

// The job as its user last gave it, without defaults.
const v1::Job& GivenJob(const v1::JobRecord& record);

// What it would mean to resume with the settings `given`. Refuses a change that
// the job's checkpoints cannot honour, and a job with no step left to do.
// REQUIRES: `given` has passed CheckJob().
absl::StatusOr<Revision> Revise(const v1::JobRecord& record,
                                const v1::Job& given, bool has_checkpoint);

}  // namespace vla

#endif  // VLA_SERVER_CORE_REVISION_H_

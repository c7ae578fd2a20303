// The job file's `pretrained` list.
#ifndef VLA_COMMON_JOB_PRETRAINED_H_
#define VLA_COMMON_JOB_PRETRAINED_H_

#include <string>
#include <vector>

#include "common/job/schema.h"
#include "proto/coordinator.pb.h"

namespace vla {

// NAME, NAME@latest, NAME@best or NAME@STEP. Any other @ is part of the name.
struct JobReference {
  explicit JobReference(const std::string& text);

  std::string job;
  v1::CheckpointChoice checkpoint;
};

void CheckPretrained(const v1::Job& job, std::vector<Problem>& problems);

}  // namespace vla

#endif  // VLA_COMMON_JOB_PRETRAINED_H_

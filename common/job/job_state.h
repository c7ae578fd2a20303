#ifndef VLA_COMMON_JOB_JOB_STATE_H_
#define VLA_COMMON_JOB_JOB_STATE_H_

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "proto/coordinator.pb.h"

namespace vla {

// "queued", "running" and so on.
inline std::string StateName(v1::JobState state) {
  return absl::AsciiStrToLower(
      absl::StripPrefix(v1::JobState_Name(state), "JOB_STATE_"));
}

inline bool HasEnded(v1::JobState state) {
  return state == v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_FAILED ||
         state == v1::JOB_STATE_CANCELLED;
}

inline std::string StateName(v1::Evaluation::State state) {
  return absl::AsciiStrToLower(
      absl::StripPrefix(v1::Evaluation::State_Name(state), "STATE_"));
}

inline bool HasEnded(v1::Evaluation::State state) {
  return state != v1::Evaluation::STATE_QUEUED &&
         state != v1::Evaluation::STATE_RUNNING;
}

inline bool IsBest(const v1::JobStatus& job, int64_t step) {
  return job.has_best() && job.best().step() == step;
}

}  // namespace vla

#endif  // VLA_COMMON_JOB_JOB_STATE_H_

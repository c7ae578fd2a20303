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

// Follows "rank 0 on WORKER".
inline constexpr char kOutOfMemory[] =
    "ran out of memory. Lower train.micro_batch_size, data.image_size or "
    "data.loader_threads, or set train.precision, train.sharding or "
    "train.recompute_every; see `vlactl plan`";

// The token in the state folder, and so the user who runs the cluster.
inline constexpr char kOwner[] = "owner";

inline bool RunsCommandsOf(const v1::WorkerIdentity& worker,
                           const std::string& owner) {
  return worker.commands() == v1::WorkerIdentity::COMMANDS_OF_ALL ||
         (worker.commands() == v1::WorkerIdentity::COMMANDS_OF_OWNER &&
          owner == kOwner);
}

inline std::string RoleName(v1::Token::Role role) {
  return absl::AsciiStrToLower(
      absl::StripPrefix(v1::Token::Role_Name(role), "ROLE_"));
}

inline bool IsBest(const v1::JobStatus& job, int64_t step) {
  return job.has_best() && job.best().step() == step;
}

}  // namespace vla

#endif  // VLA_COMMON_JOB_JOB_STATE_H_

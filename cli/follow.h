// Staying with a job until it ends.
#ifndef VLA_CLI_FOLLOW_H_
#define VLA_CLI_FOLLOW_H_

#include <string>

#include "cli/client.h"

namespace vla {

// How long a command that waits outlasts a coordinator that is away.
inline constexpr absl::Duration kWatchPatience = absl::Minutes(2);

// From now on, Ctrl-C prints `message` and ends this process alone.
void SayOnInterrupt(const std::string& message);
void LeaveRunningOnInterrupt(const std::string& id);

// Calls `visit` with every update until the job ends, and returns its status.
absl::StatusOr<v1::JobStatus> Follow(
    Client& client, const std::string& id,
    absl::FunctionRef<void(const v1::JobUpdate&)> visit);

// An error unless the job succeeded. REQUIRES: it has ended.
absl::Status Outcome(const v1::JobStatus& job);

}  // namespace vla

#endif  // VLA_CLI_FOLLOW_H_

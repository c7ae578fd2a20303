// The jobs that a command's JOB and --group arguments stand for.
#ifndef VLA_CLI_SELECTION_H_
#define VLA_CLI_SELECTION_H_

#include <string>
#include <vector>

#include "cli/client.h"
#include "cli/commands.h"

namespace vla {

struct Selection {
  // Each once, in the order of the arguments; a group's oldest first.
  std::vector<v1::JobStatus> jobs;
  // One job was asked for, and neither several nor a group, even of one.
  bool single = false;
};

// A JOB is an id, or else the name of one job or of a group. A name that could
// mean two different things is refused. Never selects nothing.
absl::StatusOr<Selection> SelectJobs(Client& client, const Options& options);

// Oldest first. With `matching`, only those that have it as name or group.
absl::StatusOr<std::vector<v1::JobStatus>> ListJobs(
    Client& client, const std::string& matching = "");

}  // namespace vla

#endif  // VLA_CLI_SELECTION_H_

// submit, wait, watch and cancel, for several jobs at once. With --json they
// print a list where they would print one job.
#ifndef VLA_CLI_GROUPS_H_
#define VLA_CLI_GROUPS_H_

#include <string>
#include <vector>

#include "cli/client.h"
#include "cli/commands.h"

namespace vla {

// `overrides` take the place of those in `options`.
absl::Status SubmitSweep(Client& client, const Options& options,
                         const std::vector<std::string>& overrides);

// These return once all the jobs have ended, with a line of error for each that
// did not succeed.
absl::Status WaitForAll(Client& client, std::vector<v1::JobStatus> jobs,
                        bool json);
absl::Status WatchAll(Client& client, std::vector<v1::JobStatus> jobs,
                      bool json);

// Passes over jobs that have ended. One that may not be cancelled is an error,
// but the others stop all the same.
absl::Status CancelAll(Client& client, std::vector<v1::JobStatus> jobs,
                       bool json);

}  // namespace vla

#endif  // VLA_CLI_GROUPS_H_

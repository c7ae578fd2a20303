// Asking other programs about this installation, for `version` and `doctor`.
#ifndef VLA_CLI_PROBES_H_
#define VLA_CLI_PROBES_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/client.h"
#include "cli/json.h"

namespace vla {

// Runs a program that may hang, as those that touch a broken driver do, and
// returns its output. If it fails, the error is its last line; NotFound if
// there is no such program.
absl::StatusOr<std::string> RunProbe(const std::vector<std::string>& arguments);

// The same for a command of vla-rank that answers with JSON.
absl::StatusOr<Json> ProbeRank(std::vector<std::string> arguments);

// "cpu, LibTorch 2.10.0", from the answer to vla-rank's `version`.
std::string DescribeBuild(const Json& engine);

// Asks once, and briefly. Nothing if the state folder's is not running.
absl::StatusOr<std::optional<v1::Version>> AskCoordinatorVersion(
    Client& client);

}  // namespace vla

#endif  // VLA_CLI_PROBES_H_

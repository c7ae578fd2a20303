#ifndef VLA_CLI_RANK_PROGRAM_H_
#define VLA_CLI_RANK_PROGRAM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/json.h"

namespace vla {

// Has vla-rank do what needs a model or a codec, and returns its lines.
absl::StatusOr<std::vector<std::string>> RunRankProgram(
    std::vector<std::string> arguments);

// For a command that answers with a line of JSON.
absl::StatusOr<Json> AskRankProgram(std::vector<std::string> arguments);

}  // namespace vla

#endif  // VLA_CLI_RANK_PROGRAM_H_

#ifndef VLA_CLI_RANK_PROGRAM_H_
#define VLA_CLI_RANK_PROGRAM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace vla {

// Has vla-rank do what needs a model or a codec, and returns its lines.
absl::StatusOr<std::vector<std::string>> RunRankProgram(
    std::vector<std::string> arguments);

}  // namespace vla

#endif  // VLA_CLI_RANK_PROGRAM_H_

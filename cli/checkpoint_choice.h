#ifndef VLA_CLI_CHECKPOINT_CHOICE_H_
#define VLA_CLI_CHECKPOINT_CHOICE_H_

#include <string_view>

#include "cli/client.h"
#include "cli/commands.h"

namespace vla {

// From --checkpoint: latest, best, a step, or nothing for the default.
absl::StatusOr<v1::CheckpointChoice> ParseCheckpointChoice(
    std::string_view text);

// Calls `use` with the folder that JOB and --checkpoint name. A job keeps that
// checkpoint until `use` returns. JOB may also be the folder itself.
absl::Status WithCheckpoint(
    Client& client, const Options& options,
    absl::FunctionRef<absl::Status(const fs::path&)> use);

}  // namespace vla

#endif  // VLA_CLI_CHECKPOINT_CHOICE_H_

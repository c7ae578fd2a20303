// What vla-rank can be started to do. Each returns the exit status.
#ifndef VLA_WORKER_RANK_COMMANDS_H_
#define VLA_WORKER_RANK_COMMANDS_H_

#include "common/base/files.h"

namespace vla {

// Trains as one rank of a job, on its worker's orders.
int TrainCommand();

// Writes the family's upstream format to `to`, which is missing or empty.
// Prints a warning, or the error, on each line of standard output.
int ExportCommand(const fs::path& checkpoint, const fs::path& to);

}  // namespace vla

#endif  // VLA_WORKER_RANK_COMMANDS_H_

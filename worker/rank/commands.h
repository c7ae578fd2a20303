// What vla-rank can be started to do.
#ifndef VLA_WORKER_RANK_COMMANDS_H_
#define VLA_WORKER_RANK_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "worker/collective/collective.h"
#include "worker/rank/worker_channel.h"

namespace vla {

// Trains or evaluates on a worker's orders. Returns the exit status only if no
// worker started the process.
int Work();
// The two halves of that. The caller leaves `ranks` undestroyed.
absl::Status TrainRank(WorkerChannel& channel,
                       std::optional<Collective>& ranks);
absl::Status Evaluate(WorkerChannel& channel);

// Writes the family's upstream format to `to`, which is missing or empty.
// Returns warnings.
absl::StatusOr<std::vector<std::string>> Export(const fs::path& checkpoint,
                                                const fs::path& to);

// Serves a policy for as long as the vlactl at descriptor 3 lives.
int Serve();

}  // namespace vla

#endif  // VLA_WORKER_RANK_COMMANDS_H_

// What vla-rank can be started to do.
#ifndef VLA_WORKER_RANK_COMMANDS_H_
#define VLA_WORKER_RANK_COMMANDS_H_

#include <optional>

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

// Serves a policy for as long as the vlactl at descriptor 3 lives.
int Serve();
// Makes the one prediction that it orders.
int Predict();

}  // namespace vla

#endif  // VLA_WORKER_RANK_COMMANDS_H_

// What a command job's ranks agree on, and what each trainer is started with.
#ifndef VLA_WORKER_COMMAND_LAUNCH_H_
#define VLA_WORKER_COMMAND_LAUNCH_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/process.h"
#include "common/job/command.h"
#include "proto/worker.pb.h"

namespace vla {

// Rank 0 chooses it, and the coordinator passes its text on to the others.
struct Meeting {
  // Takes a free port, and the newest checkpoint that is still there.
  static absl::StatusOr<Meeting> Choose(const v1::Assignment& assignment);
  static absl::StatusOr<Meeting> Parse(std::string_view text);
  std::string Text() const;

  std::string host;
  int port = 0;
  // 0 for none.
  int64_t checkpoint_step = 0;
};

CommandFacts FactsOf(const v1::RankOrders& orders, const Meeting& meeting);

// The trainer's arguments, folder and environment, which has torchrun's.
absl::StatusOr<Command> TrainerCommand(const v1::RankOrders& orders,
                                       const Meeting& meeting,
                                       const std::string& report_path);

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_LAUNCH_H_

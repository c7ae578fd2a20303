#ifndef VLA_WORKER_COMMAND_COMMAND_RANK_H_
#define VLA_WORKER_COMMAND_COMMAND_RANK_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "common/base/message_socket.h"
#include "worker/command/launch.h"
#include "worker/command/process_tree.h"
#include "worker/command/trainer_output.h"

namespace vla {

// One rank of a command job. To its worker it is like any other rank, and it
// runs the user's trainer.
//
// SIGTERM asks it to stop, as the worker's orders can. SIGHUP, and the worker's
// death, make it kill all of the trainer's processes at once.
class CommandRank {
 public:
  CommandRank(MessageSocket socket, v1::RankOrders orders);

  // Returns once no process of the trainer is left, and all is reported.
  void Run();

 private:
  void WaitForNews();
  void ReadSignals();
  void ReadOrders();
  void Beat();
  // Does nothing while rank 0 has yet to say where they meet.
  absl::Status Launch();
  void PassStopOn(bool running);
  void Conclude(const ExitStatus& status);
  void Fail(v1::RankFailure::Kind kind, const std::string& message) const;
  void Send(const v1::RankReport& report) const;

  const v1::Job& job() const { return orders_.assignment().job(); }

  const MessageSocket socket_;
  const v1::RankOrders orders_;
  Descriptor signals_;

  std::string rendezvous_;
  bool stopping_ = false;
  bool killing_ = false;
  absl::Time kill_at_ = absl::InfiniteFuture();
  absl::Time last_beat_ = absl::InfinitePast();
  int64_t beats_ = 0;

  // Kept open, so that the trainer can reach it by a path.
  Descriptor report_inlet_;
  ProcessTree trainer_;
  std::optional<TrainerOutput> output_;
};

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_COMMAND_RANK_H_

#ifndef VLA_WORKER_AGENT_STALL_WATCH_H_
#define VLA_WORKER_AGENT_STALL_WATCH_H_

#include <optional>

#include "proto/worker.pb.h"

namespace vla {

// Tells from one rank's pulses whether that rank itself hangs. One that waits
// for its peers is not to blame, and whoever it waits for is found out first.
class StallWatch {
 public:
  // For starting and saving, which take as long as the disk wants.
  static constexpr double kPatientSeconds = 900;
  static constexpr double kStepMultiple = 10;

  explicit StallWatch(const v1::RankOrders& orders);

  void Hear(const v1::Pulse& pulse);
  // Says that time has passed, and gives the verdict if there is one.
  std::optional<v1::RankFailure> Pass(double seconds);

 private:
  double least_seconds_;
  bool first_rank_;
  bool evaluates_;

  std::optional<v1::Pulse> pulse_;
  double silent_seconds_ = 0;
  // Since its last progress: on its own, and waiting for peers.
  double busy_seconds_ = 0;
  double waiting_seconds_ = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_STALL_WATCH_H_

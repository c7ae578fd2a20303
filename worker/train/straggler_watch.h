#ifndef VLA_WORKER_TRAIN_STRAGGLER_WATCH_H_
#define VLA_WORKER_TRAIN_STRAGGLER_WATCH_H_

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "proto/progress.pb.h"

namespace vla {

// Finds ranks that keep the others waiting, and names each once.
class StragglerWatch {
 public:
  // For one step, each rank's own seconds for a sample, or 0 if it had none.
  std::optional<v1::Straggler> Add(std::span<const double> paces,
                                   double step_seconds);

 private:
  // Over a window that is long enough to leave out hiccups.
  std::vector<double> sums_;
  int steps_ = 0;
  double seconds_ = 0;
  std::set<int> named_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_STRAGGLER_WATCH_H_

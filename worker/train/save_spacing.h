// When to save, for a job that does not say.
#ifndef VLA_WORKER_TRAIN_SAVE_SPACING_H_
#define VLA_WORKER_TRAIN_SAVE_SPACING_H_

#include <algorithm>
#include <cmath>

namespace vla {

struct SaveCost {
  // The time that it takes from training.
  double seconds;
  // Until it is on disk.
  double write_seconds;
};

// The seconds of training between two checkpoints. Young's formula balances
// their cost against the work that a failure loses, with the time between
// failures taken from the job's own past. Whatever it says, they take under 1%
// of the time, and do not queue up behind one another.
inline double SecondsBetweenSaves(SaveCost cost, double seconds_so_far,
                                  int failures) {
  constexpr double kLeast = 2;
  constexpr double kMost = 1800;
  const double balanced =
      std::sqrt(2 * cost.seconds * seconds_so_far / (failures + 1));
  return std::max({std::clamp(balanced, kLeast, kMost), 125 * cost.seconds,
                   2 * cost.write_seconds});
}

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_SAVE_SPACING_H_

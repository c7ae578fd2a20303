#ifndef VLA_COMMON_JOB_GOODPUT_H_
#define VLA_COMMON_JOB_GOODPUT_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "proto/coordinator.pb.h"

namespace vla {

struct TimeShare {
  std::string_view name;
  double seconds;
};

// The parts of a job's wall time, with the steps that count first.
struct TimeShares {
  TimeShares(const v1::JobTime& time, int64_t now_ms) {
    const double pending = time.phase() == v1::JobTime::PHASE_WAITING
                               ? static_cast<double>(std::max<int64_t>(
                                     now_ms - time.as_of_ms(), 0)) /
                                     1000
                               : 0;
    const double known = time.training_seconds() + time.lost_seconds() +
                         time.checkpoint_seconds() + time.waiting_seconds();
    const double rest = std::max(time.total_seconds() - known, 0.0);
    parts = {{{"training", time.training_seconds()},
              {"starting", rest},
              {"lost_steps", time.lost_seconds()},
              {"checkpoints", time.checkpoint_seconds()},
              {"waiting", time.waiting_seconds() + pending}}};
    total_seconds = known + rest + pending;
  }

  // NaN before the job has started.
  double goodput() const { return parts[0].seconds / total_seconds; }

  std::array<TimeShare, 5> parts;
  double total_seconds;
};

}  // namespace vla

#endif  // VLA_COMMON_JOB_GOODPUT_H_

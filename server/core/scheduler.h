#ifndef VLA_SERVER_CORE_SCHEDULER_H_
#define VLA_SERVER_CORE_SCHEDULER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/core/job_machine.h"
#include "server/core/placement.h"

namespace vla {

// How long a gang trains, at least, before it is restarted on more slots.
inline constexpr int64_t kLeastMsBeforeGrowth = 5'000;
// A pause between attempts that is too short for another job to make use of the
// slots.
inline constexpr int64_t kShortPauseMs = 32'000;

struct Scheduled {
  std::vector<JobMachine*> started;
  // When another pass may decide differently, though nothing has happened.
  std::optional<int64_t> again_at_ms;
};

// One pass over `jobs`: those that wait and those that hold slots, in the order
// of their claim. A job that fits starts. One that would fit without gangs that
// come after it preempts those. Otherwise later jobs may use the idle slots,
// which starves nobody, since they save and make way once it can start. What is
// left goes to jobs that can grow. `pool` may be null.
Scheduled ScheduleJobs(std::span<JobMachine* const> jobs,
                       std::vector<WorkerRoom> cluster, bool alone,
                       const NodePool* pool, int64_t now_ms);

}  // namespace vla

#endif  // VLA_SERVER_CORE_SCHEDULER_H_

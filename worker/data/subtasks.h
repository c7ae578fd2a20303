#ifndef VLA_WORKER_DATA_SUBTASKS_H_
#define VLA_WORKER_DATA_SUBTASKS_H_

#include <vector>

#include "worker/data/dataset.h"

namespace vla {

// Gives each row all of its episode's instructions, in the order in which they
// first come, joined by "; ".
TextColumn JoinByEpisode(const TextColumn& tasks,
                         const std::vector<Episode>& episodes);

}  // namespace vla

#endif  // VLA_WORKER_DATA_SUBTASKS_H_

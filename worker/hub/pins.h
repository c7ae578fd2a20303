#ifndef VLA_WORKER_HUB_PINS_H_
#define VLA_WORKER_HUB_PINS_H_

#include "worker/hub/hub.h"

namespace vla {

// As Hub::Pin(), but the first answer for a revision is kept in the job's
// folder, so that all ranks, restarts and evaluations get the same commit.
// With an empty `job_folder`, nothing is kept.
absl::StatusOr<HubPath> PinForJob(const Hub& hub, HubPath path,
                                  const fs::path& job_folder);

}  // namespace vla

#endif  // VLA_WORKER_HUB_PINS_H_

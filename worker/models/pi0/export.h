#ifndef VLA_WORKER_MODELS_PI0_EXPORT_H_
#define VLA_WORKER_MODELS_PI0_EXPORT_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla::pi0 {

// As Family::Export(): LeRobot's folder, for one robot.
absl::StatusOr<std::vector<std::string>> Export(v1::Manifest& manifest,
                                                StoredTensors& weights,
                                                const Assets& assets,
                                                const fs::path& folder);

}  // namespace vla::pi0

#endif  // VLA_WORKER_MODELS_PI0_EXPORT_H_

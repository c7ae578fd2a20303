// The folder that upstream's trainer writes, and its other tools read.
#ifndef VLA_WORKER_MODELS_WALL_X_EXPORT_H_
#define VLA_WORKER_MODELS_WALL_X_EXPORT_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla::wall_x {

// As Family::Export().
absl::StatusOr<std::vector<std::string>> WriteUpstreamFolder(
    v1::Manifest& manifest, const Assets& assets, const fs::path& folder);

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_EXPORT_H_

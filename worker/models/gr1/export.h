#ifndef VLA_WORKER_MODELS_GR1_EXPORT_H_
#define VLA_WORKER_MODELS_GR1_EXPORT_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla::gr1 {

// As Family::Export(): a .pth file with all weights, and configs.json.
absl::StatusOr<std::vector<std::string>> WriteUpstreamFiles(
    v1::Manifest& manifest, const StoredTensors& weights, const Assets& assets,
    const fs::path& folder);

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_EXPORT_H_

#ifndef VLA_WORKER_MODELS_FOREACT_EXPORT_H_
#define VLA_WORKER_MODELS_FOREACT_EXPORT_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla::foreact {

// As Family::Export(). Of an autoencoder's job, it writes diffusers' folder.
absl::StatusOr<std::vector<std::string>> WriteUpstreamFolder(
    v1::Manifest& manifest, const StoredTensors& weights, const Assets& assets,
    const fs::path& folder);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_EXPORT_H_

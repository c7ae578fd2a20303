// What upstream's loader and server need beside the weights.
#ifndef VLA_WORKER_MODELS_LINGBOT_EXPORT_H_
#define VLA_WORKER_MODELS_LINGBOT_EXPORT_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla::lingbot {

// As Family::Export().
absl::StatusOr<std::vector<std::string>> WriteUpstreamFolder(
    v1::Manifest& manifest, const Assets& assets, const fs::path& folder);

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_EXPORT_H_

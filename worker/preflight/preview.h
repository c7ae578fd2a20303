#ifndef VLA_WORKER_PREFLIGHT_PREVIEW_H_
#define VLA_WORKER_PREFLIGHT_PREVIEW_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "proto/job.pb.h"

namespace vla {

// Draws the first samples of that step's batch: their pictures resized and
// augmented, and their vectors laid out and normalised. Returns warnings.
// REQUIRES: `job` is resolved, and its data sets' paths are local.
absl::StatusOr<std::vector<std::string>> WritePreview(const v1::Job& job,
                                                      int64_t step,
                                                      const fs::path& png);

}  // namespace vla

#endif  // VLA_WORKER_PREFLIGHT_PREVIEW_H_

#ifndef VLA_WORKER_EVAL_ILLUSTRATIONS_H_
#define VLA_WORKER_EVAL_ILLUSTRATIONS_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla {

// A PNG file with a column for each illustration, and a row for each sample,
// which has one of the captions. REQUIRES: there is at least one of each.
absl::Status WriteIllustrations(const std::string& title,
                                const std::vector<Illustration>& columns,
                                const std::vector<std::string>& captions,
                                const fs::path& path);

}  // namespace vla

#endif  // VLA_WORKER_EVAL_ILLUSTRATIONS_H_

#ifndef VLA_WORKER_TRAIN_EXPORT_H_
#define VLA_WORKER_TRAIN_EXPORT_H_

#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

// Writes the family's upstream format to `to`, which is missing or empty, with
// a manifest that lets it be opened as a checkpoint for inference. If `dataset`
// is not empty, the other data sets' robots are left out. Returns warnings.
absl::StatusOr<std::vector<std::string>> Export(const fs::path& checkpoint,
                                                const std::string& dataset,
                                                const fs::path& to);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_EXPORT_H_

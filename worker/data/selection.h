#ifndef VLA_WORKER_DATA_SELECTION_H_
#define VLA_WORKER_DATA_SELECTION_H_

#include <memory>
#include <string>

#include "worker/data/dataset.h"

namespace vla {

// Opens the data set at `root` as one entry of a job describes it: with its
// episodes chosen, its columns and cameras chosen, renamed and joined, and its
// vectors' groups and origins filled in. Errors name the entry by `key`.
// `one_size` is that of Wanted.
absl::StatusOr<std::unique_ptr<Dataset>> OpenSelection(
    const fs::path& root, const v1::DatasetSettings& settings,
    const std::string& key, bool one_size = false);

}  // namespace vla

#endif  // VLA_WORKER_DATA_SELECTION_H_

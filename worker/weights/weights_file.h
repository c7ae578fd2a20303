// Weights that others wrote. docs/pretrained.md lists the formats and limits.
#ifndef VLA_WORKER_WEIGHTS_WEIGHTS_FILE_H_
#define VLA_WORKER_WEIGHTS_WEIGHTS_FILE_H_

#include <string>
#include <vector>

#include "common/base/files.h"
#include "worker/weights/stored_tensor.h"

namespace vla {

// `path` is a safetensors or PyTorch file, an index of shards, or a folder that
// has one of these. Reads no tensor, but checks that each lies in its file.
// `within` is the dotted key of the dictionary to take from a PyTorch file; by
// default that is "state_dict", "model" or the like, if there is one.
absl::StatusOr<StoredTensors> OpenWeights(const fs::path& path,
                                          const std::string& within = "");
// The same for files in `folder` that each hold a part.
absl::StatusOr<StoredTensors> OpenTogether(
    const fs::path& folder, const std::vector<std::string>& names,
    const std::string& within = "");

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_WEIGHTS_FILE_H_

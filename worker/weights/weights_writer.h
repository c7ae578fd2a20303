#ifndef VLA_WORKER_WEIGHTS_WEIGHTS_WRITER_H_
#define VLA_WORKER_WEIGHTS_WEIGHTS_WRITER_H_

#include <string>
#include <vector>

#include "worker/weights/stored_tensor.h"
#include "worker/weights/weights_format.h"

namespace vla {

// Writes the weights into a model's folder as transformers does: one file, or
// shards that fill up in the order of `names`, and their index. Holds one
// tensor at a time. Refuses values that the type cannot hold. Returns the names
// of the files, which are synced.
absl::StatusOr<std::vector<std::string>> WriteWeights(
    const StoredTensors& weights, const std::vector<std::string>& names,
    const WeightsFormat& format, const fs::path& folder);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_WEIGHTS_WRITER_H_

// Which of a folder's files are its weights. It needs no LibTorch, and serves
// folders that are yet to be downloaded too.
#ifndef VLA_WORKER_WEIGHTS_WEIGHTS_NAMES_H_
#define VLA_WORKER_WEIGHTS_WEIGHTS_NAMES_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/files.h"

namespace vla {

// Of one source of weights.
inline constexpr size_t kMaxTensors = 200'000;
inline constexpr size_t kMaxShards = 512;
inline constexpr size_t kMaxTensorNameBytes = 1024;

bool IsShardIndex(std::string_view name);
// By its ending, in a format that we read or in another.
bool LooksLikeWeights(std::string_view name);

// Of the names in a folder: one index, or the files that together hold the
// weights. The error says why there is no choice.
absl::StatusOr<std::vector<std::string>> ChooseWeights(
    std::vector<std::string> names);

// For each tensor its shard, from the index's folder. Refuses a shard outside.
absl::StatusOr<std::map<std::string, std::string>> ReadShardIndex(
    const fs::path& path);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_WEIGHTS_NAMES_H_

// Upstream's TYPE_splits.pkl, and the same as JSON.
#ifndef VLA_WORKER_ROOMS_SPLIT_FILE_H_
#define VLA_WORKER_ROOMS_SPLIT_FILE_H_

#include <cstdint>
#include <map>
#include <string>

#include "common/base/files.h"
#include "worker/rooms/collection.h"

namespace vla::rooms {

// By name, with all but their scenes. Refuses a name that is in two splits, or
// that is a path.
absl::StatusOr<std::map<std::string, Room>> ReadSplitFile(const fs::path& path);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_SPLIT_FILE_H_

// The scenes that a job trains and evaluates on, all in memory.
#ifndef VLA_WORKER_ROOMS_COLLECTION_H_
#define VLA_WORKER_ROOMS_COLLECTION_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/files.h"
#include "worker/rooms/scene.h"

namespace vla::rooms {

enum class Split : uint8_t { kTrain, kValidation, kTest };

// As in split files: "train", "val", "test".
std::string_view SplitName(Split split);

struct Room {
  // Its file's name.
  std::string name;
  Split split = Split::kTrain;
  // Has an object.
  Scene scene = {};
  // The split file's fixed examples, by seed. Upstream gives each test scene
  // those of 1234, 3456 and 5678, and evaluates on the first while training.
  std::map<int64_t, Example> frozen = {};
};

struct Collection {
  // Places in `rooms`, rising.
  std::vector<int64_t> IndicesOf(Split split) const;
  // CRC32C of all in `rooms`; a file's layout and folder do not count. Takes a
  // pass over them.
  uint32_t Fingerprint() const;

  // Ordered by name.
  std::vector<Room> rooms = {};
  // Files left out because their scene has no object to learn from.
  int64_t empty_scenes = 0;
};

struct CollectionOptions {
  // Or one type, such as "bedroom".
  std::string room_type = "all";
  // Only where there is no split file: the shares to hold out, chosen by the
  // files' names. A positive one takes a scene at least, if one is left to
  // train on.
  double validation_fraction = 0.1;
  double test_fraction = 0;
};

// Reads `folder`/scenes/*.json, or else `folder`/*.json. The splits are those
// of splits/TYPE_splits.pkl or .json, or else of all_splits. Fails if a file is
// bad, or if no scene is left.
absl::StatusOr<Collection> OpenCollection(
    const fs::path& folder, const CollectionOptions& options = {});

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_COLLECTION_H_

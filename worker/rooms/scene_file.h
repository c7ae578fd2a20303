// Scenes as JSON. An error names the key, and says what belongs there.
#ifndef VLA_WORKER_ROOMS_SCENE_FILE_H_
#define VLA_WORKER_ROOMS_SCENE_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/files.h"
#include "nlohmann/json.hpp"
#include "worker/rooms/scene.h"

namespace vla::rooms {

inline constexpr int64_t kMaxSceneBytes = 1 << 20;

// Unknown keys are ignored. `objects` and `room_type` may be missing.
absl::StatusOr<Scene> ParseScene(std::string_view text);
// Errors name the file too.
absl::StatusOr<Scene> ReadScene(const fs::path& path);
// One entry of `objects`. Its `sampled_asset_jid` stands in for a missing
// `jid`.
absl::StatusOr<Object> ObjectFromJson(const nlohmann::json& json);

// With the keys in a prompt's order, and after them any `jid`.
nlohmann::ordered_json ToJson(const Object& object);
nlohmann::ordered_json ToJson(const Scene& scene);

// The scene file `text` with one more object, indented. Every key stays, in its
// place. Fails if ParseScene() would refuse `text`, or the result.
absl::StatusOr<std::string> WithObjectAdded(std::string_view text,
                                            const Object& object);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_SCENE_FILE_H_

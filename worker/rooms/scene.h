// A room and its furniture, in metres, with y up.
#ifndef VLA_WORKER_ROOMS_SCENE_H_
#define VLA_WORKER_ROOMS_SCENE_H_

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace vla::rooms {

using Vec3 = std::array<double, 3>;
// x, y, z, w.
using Quaternion = std::array<double, 4>;

inline constexpr int kMaxCorners = 256;
inline constexpr int kMaxObjects = 256;
// Of any size, and of any coordinate either way.
inline constexpr double kMaxMetres = 100;
inline constexpr int kMaxDescriptionBytes = 2000;

struct Object {
  bool operator==(const Object&) const = default;

  std::string desc = {};
  Vec3 size = {};
  // The centre of its base.
  Vec3 pos = {};
  // Of any length; all zeros is no turn. Unturned, an object faces +z.
  Quaternion rot = {0, 0, 0, 1};
  // Its asset, or empty. A model never sees it.
  std::string jid = {};
};

// All that take a Scene or an Object REQUIRE what ParseScene() checks: the
// limits above, a floor that is a simple polygon, and a ceiling above it.
struct Scene {
  bool operator==(const Scene&) const = default;

  double floor_y() const { return bounds_bottom[0][1]; }
  double ceiling_y() const { return bounds_top[0][1]; }

  std::string room_type = {};
  // Matching lists of corners.
  std::vector<Vec3> bounds_top = {};
  std::vector<Vec3> bounds_bottom = {};
  std::vector<Object> objects = {};
};

// A question for the model.
struct Example {
  bool operator==(const Example&) const = default;

  // Before the new object.
  Scene scene = {};
  std::string request = {};
  // What the room really had. A user's own request has none.
  std::optional<Object> truth = {};
};

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_SCENE_H_

#include "worker/rooms/scene_file.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/rooms/boxes.h"
#include "worker/rooms/python_json.h"

namespace vla::rooms {
namespace {

// Keeping keys in order takes time quadratic in their number.
constexpr int kMaxSceneKeys = 20'000;

absl::Status BadKey(std::string_view key, std::string_view remedy) {
  return absl::InvalidArgumentError(absl::StrCat(key, " must be ", remedy));
}

// Null where it is missing.
const nlohmann::json& Member(const nlohmann::json& json, std::string_view key) {
  static const auto* const missing = new nlohmann::json();
  const auto found = json.find(key);
  return found == json.end() ? *missing : *found;
}

template <size_t Count>
absl::Status ReadNumbers(const nlohmann::json& json, std::string_view key,
                         double least, std::array<double, Count>& out) {
  const auto in_range = [&](const nlohmann::json& item) {
    return item.is_number() && item.get<double>() >= least &&
           item.get<double>() <= kMaxMetres;
  };
  if (!json.is_array() || json.size() != Count ||
      !std::ranges::all_of(json, in_range)) {
    return BadKey(
        key, absl::StrCat(Count == 3 ? "[x, y, z] in metres"
                                     : "a quaternion [x, y, z, w]",
                          ", each a number from ", least, " to ", kMaxMetres));
  }
  json.get_to(out);
  return absl::OkStatus();
}

// Leaves `out` alone if the key is missing or null.
absl::Status ReadText(const nlohmann::json& json, std::string_view key,
                      std::string& out) {
  const nlohmann::json& value = Member(json, key);
  if (value.is_null()) return absl::OkStatus();
  if (value.is_string()) value.get_to(out);
  if (value.is_string() && std::ssize(out) <= kMaxDescriptionBytes)
    return absl::OkStatus();
  return BadKey(
      key, absl::StrCat("a text of at most ", kMaxDescriptionBytes, " bytes"));
}

absl::Status ReadCorners(const nlohmann::json& json, std::string_view key,
                         std::vector<Vec3>& out) {
  const nlohmann::json& list = Member(json, key);
  if (!list.is_array() || list.size() < 3 || std::ssize(list) > kMaxCorners) {
    return BadKey(key, absl::StrCat("a list of 3 to ", kMaxCorners,
                                    " corners, each [x, y, z]"));
  }
  out.resize(list.size());
  for (size_t i = 0; i < list.size(); ++i) {
    VLA_RETURN_IF_ERROR(ReadNumbers(list[i], absl::StrCat(key, "[", i, "]"),
                                    -kMaxMetres, out[i]));
  }
  return absl::OkStatus();
}

absl::Status CheckBounds(const Scene& scene) {
  if (scene.bounds_top.size() != scene.bounds_bottom.size()) {
    return BadKey("bounds_top", absl::StrCat("as long as bounds_bottom: ",
                                             scene.bounds_bottom.size(),
                                             " corners, in the same order"));
  }
  if (scene.ceiling_y() <= scene.floor_y())
    return BadKey("bounds_top", "above bounds_bottom; y is up");
  const Polygon floor = FloorOf(scene);
  if (CrossesItself(floor) || std::abs(SignedArea(floor)) < 1e-4) {
    return BadKey("bounds_bottom",
                  "the outline of a floor in x and z, whose walls do not "
                  "cross; list the corners in order around the room");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Object> ObjectFromJson(const nlohmann::json& json) {
  if (!json.is_object())
    return BadKey("it", "a JSON object with desc, size, pos and rot");
  Object object;
  VLA_RETURN_IF_ERROR(ReadText(json, "desc", object.desc));
  if (absl::StripAsciiWhitespace(object.desc).empty())
    return BadKey("desc", "a text that describes the object");
  VLA_RETURN_IF_ERROR(
      ReadNumbers(Member(json, "size"), "size", 0, object.size));
  VLA_RETURN_IF_ERROR(
      ReadNumbers(Member(json, "pos"), "pos", -kMaxMetres, object.pos));
  VLA_RETURN_IF_ERROR(
      ReadNumbers(Member(json, "rot"), "rot", -kMaxMetres, object.rot));
  VLA_RETURN_IF_ERROR(ReadText(json, "sampled_asset_jid", object.jid));
  VLA_RETURN_IF_ERROR(ReadText(json, "jid", object.jid));
  return object;
}

absl::StatusOr<Scene> ParseScene(std::string_view text) {
  if (std::ssize(text) > kMaxSceneBytes ||
      std::ranges::count(text, ':') > kMaxSceneKeys) {
    return BadKey("a scene",
                  absl::StrCat("within ", FormatBytes(kMaxSceneBytes), " and ",
                               kMaxSceneKeys, " keys; remove other data"));
  }
  VLA_ASSIGN_OR_RETURN(const nlohmann::json json, ParseLargeJson(text));
  if (!json.is_object()) {
    return BadKey("a scene",
                  "a JSON object with room_type, bounds_top, bounds_bottom and "
                  "objects");
  }
  Scene scene;
  VLA_RETURN_IF_ERROR(ReadText(json, "room_type", scene.room_type));
  VLA_RETURN_IF_ERROR(ReadCorners(json, "bounds_top", scene.bounds_top));
  VLA_RETURN_IF_ERROR(ReadCorners(json, "bounds_bottom", scene.bounds_bottom));
  VLA_RETURN_IF_ERROR(CheckBounds(scene));
  const nlohmann::json& objects = Member(json, "objects");
  if (!objects.is_null() &&
      (!objects.is_array() || std::ssize(objects) > kMaxObjects))
    return BadKey("objects", absl::StrCat("a list of at most ", kMaxObjects));
  for (size_t i = 0; i < objects.size(); ++i) {
    VLA_ASSIGN_OR_RETURN(Object object,
                         WithContext(ObjectFromJson(objects[i]),
                                     absl::StrCat("objects[", i, "]")));
    scene.objects.push_back(std::move(object));
  }
  return scene;
}

absl::StatusOr<Scene> ReadScene(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxSceneBytes));
  return WithContext(ParseScene(text), path.string());
}

nlohmann::ordered_json ToJson(const Object& object) {
  nlohmann::ordered_json json = {{"desc", object.desc},
                                 {"size", object.size},
                                 {"pos", object.pos},
                                 {"rot", object.rot}};
  if (!object.jid.empty()) json["jid"] = object.jid;
  return json;
}

nlohmann::ordered_json ToJson(const Scene& scene) {
  auto objects = nlohmann::ordered_json::array();
  for (const Object& object : scene.objects) objects.push_back(ToJson(object));
  return {{"room_type", scene.room_type},
          {"bounds_top", scene.bounds_top},
          {"bounds_bottom", scene.bounds_bottom},
          {"objects", std::move(objects)}};
}

absl::StatusOr<std::string> WithObjectAdded(std::string_view text,
                                            const Object& object) {
  VLA_RETURN_IF_ERROR(ParseScene(text).status());
  VLA_ASSIGN_OR_RETURN(nlohmann::ordered_json json, ParseJsonObject(text));
  json["objects"].push_back(ToJson(object));
  std::string result = PythonJson(json, 2) + "\n";
  VLA_RETURN_IF_ERROR(
      WithContext(ParseScene(result).status(), "with the new object"));
  return result;
}

}  // namespace vla::rooms

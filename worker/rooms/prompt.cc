#include "worker/rooms/prompt.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/json.h"
#include "worker/rooms/python_json.h"
#include "worker/rooms/scene_file.h"

namespace vla::rooms {

std::string UserText(const Example& example) {
  nlohmann::ordered_json scene = ToJson(example.scene);
  for (nlohmann::ordered_json& object : scene["objects"]) object.erase("jid");
  return absl::StrCat("<instruction>\n\t<add>", example.request,
                      "</add>\n</instruction>\n<scenegraph>\n\t",
                      PythonJson(scene), "\n</scenegraph>");
}

std::string AnswerText(const Object& object) {
  return PythonJson({{"desc", object.desc},
                     {"pos", object.pos},
                     {"rot", object.rot},
                     {"size", object.size}});
}

absl::StatusOr<Object> ParseAnswer(std::string_view text) {
  constexpr size_t kMaxAnswerBytes = 16'384;
  text = absl::StripAsciiWhitespace(text);
  // The parser would skip a byte order mark, and stop at a zero byte.
  if (text.size() > kMaxAnswerBytes || !text.starts_with('{') ||
      absl::StrContains(text, '\0'))
    return absl::InvalidArgumentError("it is not one short JSON object");
  VLA_ASSIGN_OR_RETURN(nlohmann::json json, ParseLargeJson(text));
  json.erase("jid");
  json.erase("sampled_asset_jid");
  VLA_ASSIGN_OR_RETURN(Object object, ObjectFromJson(json));
  if (std::ranges::min(object.size) < 0.001)
    return absl::InvalidArgumentError("size must be at least 0.001 each way");
  const auto [x, y, z, w] = object.rot;
  const double length = std::sqrt(x * x + y * y + z * z + w * w);
  if (length < 0.5 || length > 2)
    return absl::InvalidArgumentError("rot must have a length of about 1");
  return object;
}

}  // namespace vla::rooms

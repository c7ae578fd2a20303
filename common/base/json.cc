#include "common/base/json.h"

#include "absl/strings/str_cat.h"

namespace vla {

absl::StatusOr<nlohmann::ordered_json> ParseJsonObject(std::string_view text) {
  using Json = nlohmann::ordered_json;
  constexpr int kMaxDepth = 64;
  try {
    bool too_deep = false;
    Json json = Json::parse(text, [&](int depth, Json::parse_event_t, Json&) {
      too_deep |= depth > kMaxDepth;
      return !too_deep;
    });
    if (json.is_object() && !too_deep) return json;
    return absl::InvalidArgumentError(absl::StrCat(
        "expected a JSON object of at most ", kMaxDepth, " levels"));
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(absl::StrCat(
        "not valid JSON: ", std::string_view(error.what()).substr(0, 300)));
  }
}

}  // namespace vla

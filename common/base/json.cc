#include "common/base/json.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace vla {
namespace {

std::string WithNullForNonFinite(std::string_view text) {
  std::string plain;
  for (bool quoted = false; !text.empty();) {
    if (!quoted && (absl::ConsumePrefix(&text, "NaN") ||
                    absl::ConsumePrefix(&text, "Infinity") ||
                    absl::ConsumePrefix(&text, "-Infinity"))) {
      plain += "null";
      continue;
    }
    quoted ^= text[0] == '"';
    const std::string_view piece = text.substr(0, text[0] == '\\' ? 2 : 1);
    plain += piece;
    text.remove_prefix(piece.size());
  }
  return plain;
}

}  // namespace

absl::StatusOr<nlohmann::ordered_json> ParseJsonObject(std::string_view text) {
  using Json = nlohmann::ordered_json;
  constexpr int kMaxDepth = 64;
  try {
    bool too_deep = false;
    Json json = Json::parse(WithNullForNonFinite(text),
                            [&](int depth, Json::parse_event_t, Json&) {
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

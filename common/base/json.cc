#include "common/base/json.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace vla {
namespace {

constexpr int kMaxDepth = 64;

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

absl::StatusOr<nlohmann::json> ParseLargeJson(std::string_view text) {
  constexpr int kMaxValues = 8'000'000;
  int depth = 0;
  int values = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    quoted ^= text[i] == '"';
    if (quoted) continue;
    const bool opens = text[i] == '[' || text[i] == '{';
    if (text[i] == ']' || text[i] == '}') --depth;
    if ((opens && ++depth > kMaxDepth) ||
        ((opens || text[i] == ',') && ++values > kMaxValues)) {
      return absl::InvalidArgumentError(
          absl::StrCat("JSON beyond the limits of ", kMaxDepth, " levels and ",
                       kMaxValues, " values"));
    }
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    return absl::InvalidArgumentError(absl::StrCat(
        "not valid JSON: ", std::string_view(error.what()).substr(0, 300)));
  }
}

}  // namespace vla

#include "worker/text/json_fields.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla::text {
namespace {

// Copying and printing recurse, though parsing does not.
constexpr int kMaxDepth = 32;

bool DeeperThan(const Json& json, int levels) {
  if (!json.is_structured()) return false;
  return levels == 0 || std::ranges::any_of(json, [&](const Json& child) {
           return DeeperThan(child, levels - 1);
         });
}

absl::Status Expected(std::string_view key, std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(key, ": expected ", what));
}

}  // namespace

absl::StatusOr<Json> ParseLargeObject(std::string_view text) {
  try {
    Json json = Json::parse(text);
    if (json.is_object() && !DeeperThan(json, kMaxDepth)) return json;
    return absl::InvalidArgumentError(absl::StrCat(
        "expected a JSON object of at most ", kMaxDepth, " levels"));
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("not valid JSON: ",
                     Printable(std::string_view(error.what()).substr(0, 300))));
  }
}

const Json& Field(const Json& object, std::string_view key) {
  static const Json* const null = new Json();
  const auto found = object.find(key);
  return found == object.end() ? *null : *found;
}

absl::StatusOr<bool> FlagField(const Json& object, std::string_view key,
                               bool otherwise) {
  const Json& value = Field(object, key);
  if (value.is_null()) return otherwise;
  if (!value.is_boolean()) return Expected(key, "true or false");
  return value.get<bool>();
}

absl::StatusOr<std::string> StringField(const Json& object,
                                        std::string_view key) {
  const Json& value = Field(object, key);
  if (!value.is_string()) return Expected(key, "a string");
  return value.get<std::string>();
}

absl::StatusOr<int64_t> IntegerField(const Json& object, std::string_view key,
                                     int64_t min, int64_t max) {
  const Json& value = Field(object, key);
  // As a double, a huge unsigned number cannot wrap into the range.
  if (!value.is_number_integer() ||
      value.get<double>() < static_cast<double>(min) ||
      value.get<double>() > static_cast<double>(max)) {
    return Expected(key, absl::StrCat("an integer from ", min, " to ", max));
  }
  return value.get<int64_t>();
}

absl::Status Unsupported(std::string_view key, const Json& value,
                         std::string_view instead) {
  const Json& shown = value.contains("type") ? value["type"] : value;
  return absl::UnimplementedError(
      absl::StrCat(key, ": ", Printable(shown.dump().substr(0, 120)),
                   " is not supported; use ", instead));
}

absl::Status CheckKeys(const Json& object,
                       std::initializer_list<std::string_view> known) {
  if (!object.is_object()) {
    return absl::InvalidArgumentError("expected an object");
  }
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::find(known, key) == known.end()) {
      return absl::UnimplementedError(
          absl::StrCat("the key ", Quoted(key), " is not supported"));
    }
  }
  return absl::OkStatus();
}

}  // namespace vla::text

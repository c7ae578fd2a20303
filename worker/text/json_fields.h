// Reading the JSON of tokenizers. Every error names the key.
#ifndef VLA_WORKER_TEXT_JSON_FIELDS_H_
#define VLA_WORKER_TEXT_JSON_FIELDS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace vla::text {

using Json = nlohmann::json;

// ParseJsonObject keeps the order of keys, which takes time quadratic in the
// size of a vocabulary. This does not.
absl::StatusOr<Json> ParseLargeObject(std::string_view text);

// Null if the key is missing, or `object` is no object.
const Json& Field(const Json& object, std::string_view key);
absl::StatusOr<bool> FlagField(const Json& object, std::string_view key,
                               bool otherwise);
absl::StatusOr<std::string> StringField(const Json& object,
                                        std::string_view key);
absl::StatusOr<int64_t> IntegerField(const Json& object, std::string_view key,
                                     int64_t min, int64_t max);

// Unimplemented: "KEY: VALUE is not supported; use INSTEAD". A component is
// shown by its type.
absl::Status Unsupported(std::string_view key, const Json& value,
                         std::string_view instead);
// An unknown key might change the ids, so it is refused.
absl::Status CheckKeys(const Json& object,
                       std::initializer_list<std::string_view> known);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_JSON_FIELDS_H_

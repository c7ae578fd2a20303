#ifndef VLA_COMMON_BASE_JSON_H_
#define VLA_COMMON_BASE_JSON_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace vla {

// Reads JSON that somebody else wrote. Refuses deep nesting, and anything but
// an object. Python's NaN and Infinity become null.
absl::StatusOr<nlohmann::ordered_json> ParseJsonObject(std::string_view text);

// For any JSON value with many keys, on which the above would take quadratic
// time. Refuses more than 64 levels, or 8 million values.
absl::StatusOr<nlohmann::json> ParseLargeJson(std::string_view text);

}  // namespace vla

#endif  // VLA_COMMON_BASE_JSON_H_

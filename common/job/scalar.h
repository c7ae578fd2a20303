// Single values of a job file, between text and a message's field.
#ifndef VLA_COMMON_JOB_SCALAR_H_
#define VLA_COMMON_JOB_SCALAR_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "common/job/schema.h"

namespace vla {

// Sets `field` from `text`. In a list it sets entry `index`, which may be the
// one past the end. The error says what was expected.
absl::Status SetScalar(Message& message, const Field& field, int index,
                       std::string_view text);

// The value as a job file would spell it. `index` counts only in a list.
std::string ScalarText(const Message& message, const Field& field,
                       int index = 0);

// The value, if the field holds numbers.
std::optional<double> ScalarNumber(const Message& message, const Field& field,
                                   int index = 0);

}  // namespace vla

#endif  // VLA_COMMON_JOB_SCALAR_H_

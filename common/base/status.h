// Passing absl::Status up the stack.
#ifndef VLA_COMMON_BASE_STATUS_H_
#define VLA_COMMON_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace vla {

// `status` with "context: " before its message. OK stays OK.
inline absl::Status WithContext(const absl::Status& status,
                                std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> WithContext(absl::StatusOr<T> value,
                              std::string_view context) {
  if (value.ok()) return value;
  return WithContext(value.status(), context);
}

}  // namespace vla

#define VLA_RETURN_IF_ERROR(expression)                           \
  do {                                                            \
    if (absl::Status vla_status = (expression); !vla_status.ok()) \
      return vla_status;                                          \
  } while (false)

#define VLA_ASSIGN_OR_RETURN(target, expression) \
  VLA_ASSIGN_OR_RETURN_AS(VLA_JOIN(vla_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define VLA_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define VLA_JOIN(a, b) VLA_JOIN_EXPANDED(a, b)
#define VLA_JOIN_EXPANDED(a, b) a##b

#endif  // VLA_COMMON_BASE_STATUS_H_

#ifndef VLA_WORKER_DATA_PATH_TEMPLATE_H_
#define VLA_WORKER_DATA_PATH_TEMPLATE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "common/base/files.h"

namespace vla {

using TemplateValues =
    std::map<std::string, std::variant<int64_t, std::string>>;

// Fills in a Python format string's {name} and {name:03d}. Refuses a result
// that is absolute or has a ".." in it.
absl::StatusOr<fs::path> ExpandPathTemplate(std::string_view pattern,
                                            const TemplateValues& values);

}  // namespace vla

#endif  // VLA_WORKER_DATA_PATH_TEMPLATE_H_

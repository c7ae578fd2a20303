#ifndef VLA_COMMON_BASE_BUNDLED_H_
#define VLA_COMMON_BASE_BUNDLED_H_

#include <optional>
#include <string_view>

#include "common/base/process.h"

namespace vla {

// A file that `./dev install` ships, because a library would look for it where
// it was built. Nothing in a build folder or a conda environment.
inline std::optional<fs::path> BundledFile(std::string_view name) {
  fs::path path = (SiblingProgram("../bundled") / name).lexically_normal();
  if (!Exists(path)) return std::nullopt;
  return path;
}

}  // namespace vla

#endif  // VLA_COMMON_BASE_BUNDLED_H_

#ifndef VLA_WORKER_DATA_PATH_TEMPLATE_H_
#define VLA_WORKER_DATA_PATH_TEMPLATE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/base/files.h"

namespace vla {

using TemplateValue = std::variant<int64_t, std::string>;
using TemplateValues = std::map<std::string, TemplateValue>;

// A path as a Python format string, with {name} and {name:03d}.
class PathTemplate {
 public:
  static absl::StatusOr<PathTemplate> Parse(std::string_view pattern);

  // Of the placeholders, in their order.
  const std::vector<std::string>& names() const { return names_; }
  // The folder that every such path is in, and how many levels lie below it.
  fs::path Folder() const;
  int Depth() const;

  absl::StatusOr<fs::path> Expand(const TemplateValues& values) const;
  // What each of names() stands for in `path`, if that is of this form. A
  // number may have any padding.
  std::optional<std::vector<std::string>> Match(std::string_view path) const;

 private:
  struct Matcher;

  std::vector<std::string> names_;
  std::vector<std::string> formats_;
  // Before each placeholder, and after the last.
  std::vector<std::string> literals_;
};

// Refuses a path that is absolute or has a ".." in it.
absl::Status CheckInside(const fs::path& path);

}  // namespace vla

#endif  // VLA_WORKER_DATA_PATH_TEMPLATE_H_

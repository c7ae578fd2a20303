#include "worker/data/path_template.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace vla {
namespace {

absl::StatusOr<std::string> Fill(std::string_view placeholder,
                                 const TemplateValues& values) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(placeholder, absl::MaxSplits(':', 1));
  const auto& [name, format] = parts;
  const auto found = values.find(name);
  if (found == values.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the placeholder ", Quoted(name), " is not one of ",
                     absl::StrJoin(std::views::keys(values), ", ")));
  }
  const std::string_view digits = absl::StripSuffix(format, "d");
  int width = 0;
  if (const auto* text = std::get_if<std::string>(&found->second)) {
    if (format.empty() || format == "s") return *text;
  } else if (digits.empty() || (digits.starts_with('0') && digits.size() <= 3 &&
                                absl::SimpleAtoi(digits, &width))) {
    return absl::StrFormat("%0*d", width, std::get<int64_t>(found->second));
  }
  return absl::InvalidArgumentError(absl::StrCat("cannot apply the format of ",
                                                 Quoted(placeholder),
                                                 "; use one like :03d"));
}

}  // namespace

absl::StatusOr<fs::path> ExpandPathTemplate(std::string_view pattern,
                                            const TemplateValues& values) {
  std::string text;
  for (size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    const size_t close = pattern.find('}', open);
    if (close == std::string_view::npos) {
      return absl::InvalidArgumentError("a { has no }");
    }
    VLA_ASSIGN_OR_RETURN(
        const std::string filled,
        Fill(pattern.substr(open + 1, close - open - 1), values));
    absl::StrAppend(&text, pattern.substr(0, open), filled);
    pattern.remove_prefix(close + 1);
  }
  fs::path path = absl::StrCat(text, pattern);
  if (path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0 ||
      absl::StrContains(path.string(), '\0')) {
    return absl::InvalidArgumentError(Quoted(path.string()) +
                                      " leads out of the data set's folder");
  }
  return path;
}

}  // namespace vla

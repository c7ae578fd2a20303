#include "worker/weights/load_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace vla {

std::optional<std::string> Rename::Apply(const std::string& name) const {
  const std::vector<std::string_view> texts = absl::StrSplit(from, '*');
  if (texts.size() == 1) {
    const size_t start = name.find(from);
    if (start == std::string::npos) return std::nullopt;
    return std::string(name).replace(start, from.size(), to);
  }
  std::string_view rest = name;
  if (!absl::ConsumePrefix(&rest, texts.front()) ||
      !absl::ConsumeSuffix(&rest, texts.back())) {
    return std::nullopt;
  }
  std::vector<std::string_view> matched;
  for (size_t i = 1; i + 1 < texts.size(); ++i) {
    const size_t start = rest.find(texts[i]);
    if (start == std::string_view::npos) return std::nullopt;
    matched.push_back(rest.substr(0, start));
    rest.remove_prefix(start + texts[i].size());
  }
  matched.push_back(rest);

  const std::vector<std::string_view> pieces = absl::StrSplit(to, '*');
  std::string result(pieces.front());
  for (size_t i = 1; i < pieces.size(); ++i)
    absl::StrAppend(&result, matched.at(i - 1), pieces[i]);
  return result;
}

bool MatchesAny(const Patterns& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace vla

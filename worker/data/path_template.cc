#include "worker/data/path_template.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr size_t kMaxPatternBytes = 1024;

absl::StatusOr<std::string> Format(const TemplateValue& value,
                                   std::string_view format) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (format.empty() || format == "s") return *text;
  } else {
    std::string_view digits = absl::StripSuffix(format, "d");
    int width = 0;
    if (digits.empty() ||
        ((absl::ConsumePrefix(&digits, "0>") || digits.starts_with('0')) &&
         digits.size() <= 3 && absl::SimpleAtoi(digits, &width)))
      return absl::StrFormat("%0*d", width, std::get<int64_t>(value));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "cannot apply the format ", Quoted(format), "; use one like :03d"));
}

}  // namespace

struct PathTemplate::Matcher {
  // From the literal before that placeholder on.
  bool Match(size_t piece, std::string_view rest) {
    if (!absl::ConsumePrefix(&rest, form.literals_[piece])) return false;
    if (piece == values.size()) return rest.empty();
    if (failed.contains({piece, rest.size()})) return false;
    const bool number = form.formats_[piece].ends_with('d');
    size_t size = 0;
    while (size < rest.size() &&
           (number ? absl::ascii_isdigit(rest[size]) : rest[size] != '/'))
      ++size;
    for (; size > 0; --size) {
      if (!Match(piece + 1, rest.substr(size))) continue;
      values[piece] = rest.substr(0, size);
      return true;
    }
    failed.emplace(piece, rest.size());
    return false;
  }

  const PathTemplate& form;
  std::vector<std::string> values;
  std::set<std::pair<size_t, size_t>> failed = {};
};

absl::StatusOr<PathTemplate> PathTemplate::Parse(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("is longer than ", kMaxPatternBytes, " bytes"));
  }
  // As a converter on Windows may write it.
  const std::string plain = absl::StrReplaceAll(pattern, {{"\\", "/"}});
  VLA_RETURN_IF_ERROR(CheckInside(plain));
  const std::string normal = fs::path(plain).lexically_normal();
  pattern = normal;
  PathTemplate form;
  for (size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    const size_t close = pattern.find('}', open);
    if (close == std::string_view::npos)
      return absl::InvalidArgumentError("a { has no }");
    const std::pair<std::string, std::string> parts = absl::StrSplit(
        pattern.substr(open + 1, close - open - 1), absl::MaxSplits(':', 1));
    form.literals_.emplace_back(pattern.substr(0, open));
    form.names_.push_back(parts.first);
    form.formats_.push_back(parts.second);
    pattern.remove_prefix(close + 1);
  }
  form.literals_.emplace_back(pattern);
  return form;
}

fs::path PathTemplate::Folder() const {
  return fs::path(literals_[0]).parent_path();
}

int PathTemplate::Depth() const {
  int depth = 1;
  for (const std::string& literal : literals_ | std::views::drop(1))
    depth += static_cast<int>(std::ranges::count(literal, '/'));
  return depth;
}

absl::StatusOr<fs::path> PathTemplate::Expand(
    const TemplateValues& values) const {
  std::string text = literals_[0];
  for (size_t i = 0; i < names_.size(); ++i) {
    const auto found = values.find(names_[i]);
    if (found == values.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("nothing says what ", Quoted(names_[i]), " stands for"));
    }
    VLA_ASSIGN_OR_RETURN(const std::string filled,
                         Format(found->second, formats_[i]));
    absl::StrAppend(&text, filled, literals_[i + 1]);
  }
  fs::path path = text;
  VLA_RETURN_IF_ERROR(CheckInside(path));
  return path;
}

std::optional<std::vector<std::string>> PathTemplate::Match(
    std::string_view path) const {
  Matcher matcher = {*this, std::vector<std::string>(names_.size())};
  if (!matcher.Match(0, path)) return std::nullopt;
  return std::move(matcher.values);
}

absl::Status CheckInside(const fs::path& path) {
  if (path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0 ||
      absl::StrContains(path.native(), '\0')) {
    return absl::InvalidArgumentError(Quoted(path.string()) +
                                      " leads out of the data set's folder");
  }
  return absl::OkStatus();
}

}  // namespace vla

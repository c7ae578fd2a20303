#include "worker/data/findings.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace vla {

void Findings::Fail(absl::Status error) {
  if (!error.ok()) errors_.push_back(std::move(error));
}

void Findings::Warn(std::string text) {
  warnings_.push_back({text, std::move(text)});
}

void Findings::Warn(std::string kind, std::string subject, std::string text) {
  warnings_.push_back({std::move(kind), std::move(text), std::move(subject)});
}

void Findings::Warn(std::string kind, int64_t episode, std::string text) {
  warnings_.push_back({std::move(kind), std::move(text), "", episode});
}

void Findings::Add(const Findings& other) {
  errors_.insert(errors_.end(), other.errors_.begin(), other.errors_.end());
  warnings_.insert(warnings_.end(), other.warnings_.begin(),
                   other.warnings_.end());
}

std::vector<std::string> Findings::Errors() const {
  std::vector<std::string> texts;
  texts.reserve(errors_.size());
  for (const absl::Status& error : errors_) texts.emplace_back(error.message());
  return texts;
}

std::vector<std::string> Findings::Warnings() const {
  struct Group {
    const Warning* first;
    std::set<std::string> subjects = {};
    std::vector<int64_t> episodes = {};
  };
  std::vector<Group> groups;
  std::map<std::string_view, size_t> positions;
  for (const Warning& warning : warnings_) {
    const auto [entry, added] = positions.emplace(warning.kind, groups.size());
    if (added) groups.push_back({&warning});
    Group& group = groups[entry->second];
    if (warning.episode != group.first->episode)
      group.episodes.push_back(*warning.episode);
    if (warning.subject != group.first->subject)
      group.subjects.insert(warning.subject);
  }
  std::vector<std::string> texts;
  for (const auto& [first, subjects, episodes] : groups) {
    const std::string others = episodes.empty()
                                   ? Listed({subjects.begin(), subjects.end()})
                                   : Numbered("episode", episodes);
    texts.push_back(
        others.empty() ? first->text
                       : absl::StrCat(first->text, " (likewise ", others, ")"));
  }
  return texts;
}

absl::Status Findings::Verdict() const {
  if (errors_.empty()) return absl::OkStatus();
  if (errors_.size() == 1) return errors_[0];
  return {errors_[0].code(),
          absl::StrCat(errors_[0].message(), " (`vlactl data check` lists ",
                       Counted(std::ssize(errors_) - 1, "more error"), ")")};
}

absl::Status NotWhole(const fs::path& path, std::string_view format) {
  const absl::StatusOr<std::string> text = ReadFile(path, 1024);
  return absl::DataLossError(absl::StrCat(
      path.string(), " is not a whole ", format, " file",
      text.ok() && text->starts_with("version https://git-lfs")
          ? ", but a Git LFS pointer. Run `git lfs pull`."
          : ". A recording or download may have been cut off; copy it again, "
            "or leave out what it holds."));
}

std::string Numbered(std::string_view noun, std::vector<int64_t> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1)
      ++last;
    ranges.push_back(first == last
                         ? absl::StrCat(numbers[first])
                         : absl::StrCat(numbers[first], "-", numbers[last]));
  }
  return absl::StrCat(noun, numbers.size() == 1 ? " " : "s ", Listed(ranges));
}

std::string Listed(const std::vector<std::string>& names) {
  constexpr ptrdiff_t kShown = 20;
  if (std::ssize(names) <= kShown) return absl::StrJoin(names, ", ");
  return absl::StrCat(
      absl::StrJoin(names.begin(), names.begin() + kShown, ", "), " and ",
      std::ssize(names) - kShown, " more");
}

}  // namespace vla

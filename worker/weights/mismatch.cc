#include "worker/weights/mismatch.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr size_t kMaxListBytes = 400;

// With * for its first `numbers` numbers, and for all past its first `parts`.
std::string Generalized(std::vector<std::string_view> words, size_t parts,
                        int numbers) {
  for (std::string_view& word : words) {
    if (!word.empty() && std::ranges::all_of(word, absl::ascii_isdigit) &&
        numbers-- > 0)
      word = "*";
  }
  if (words.size() > parts) {
    words.resize(parts);
    if (words.back() != "*") words.emplace_back("*");
  }
  return absl::StrJoin(words, ".");
}

std::string WidestPattern(const std::string& name,
                          const std::vector<std::string>& others) {
  constexpr size_t kMostParts = 12;
  const std::vector<std::string_view> words = absl::StrSplit(name, '.');
  for (size_t parts = 1; parts <= std::min(words.size(), kMostParts); ++parts) {
    for (const int numbers : {2, 1, 0}) {
      const Patterns pattern = {Generalized(words, parts, numbers)};
      if (std::ranges::none_of(others, [&](const std::string& other) {
            return MatchesAny(pattern, other);
          }))
        return pattern[0];
    }
  }
  return name;
}

std::string JoinSome(const std::vector<std::string>& entries) {
  std::string text;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i > 0 && text.size() + entries[i].size() > kMaxListBytes)
      return absl::StrCat(text, " and ", entries.size() - i, " more");
    absl::StrAppend(&text, i > 0 ? ", " : "",
                    Printable(entries[i].substr(0, kMaxListBytes)));
  }
  return text;
}

}  // namespace

std::string ListNames(const std::vector<std::string>& names,
                      const std::vector<std::string>& others) {
  if (absl::StrJoin(names, ", ").size() <= kMaxListBytes)
    return JoinSome(names);
  Patterns patterns;
  size_t bytes = 0;
  int64_t rest = 0;
  for (const std::string& name : names) {
    if (MatchesAny(patterns, name)) continue;
    if (bytes > kMaxListBytes) {
      ++rest;
    } else {
      bytes += patterns.emplace_back(WidestPattern(name, others)).size() + 2;
    }
  }
  return absl::StrCat(
      Printable(absl::StrJoin(patterns, ", ").substr(0, 2 * kMaxListBytes)),
      rest > 0 ? absl::StrCat(" and ", rest, " more") : "");
}

std::string DescribeMismatch(const Matching& matching, const TensorMap& model,
                             const std::string& prefix) {
  std::vector<std::string> others;
  std::ranges::copy_if(std::views::keys(model), std::back_inserter(others),
                       [&](const std::string& name) {
                         return !std::ranges::binary_search(matching.missing,
                                                            name);
                       });
  std::vector<std::string> sentences;
  if (!matching.missing.empty()) {
    sentences.push_back(absl::StrCat(
        "It lacks ", Counted(std::ssize(matching.missing), "tensor"),
        " of the model, which ", prefix, "allow_missing would start fresh: ",
        ListNames(matching.missing, others), "."));
  }
  if (!matching.unexpected.empty()) {
    sentences.push_back(absl::StrCat(
        "The model lacks ", Counted(std::ssize(matching.unexpected), "tensor"),
        " of it, which ", prefix, "allow_unexpected would pass over: ",
        ListNames(matching.unexpected, others), "."));
  }
  if (sentences.size() == 2) {
    sentences.push_back(absl::StrCat("If only the names differ, use ", prefix,
                                     "rename or ", prefix, "into."));
  }
  std::vector<std::string> shapes;
  shapes.reserve(matching.resized.size());
  for (const auto& [name, shape] : matching.resized) {
    shapes.push_back(absl::StrCat(name, " (", FormatShape(shape), " for ",
                                  FormatShape(model.at(name).sizes()), ")"));
  }
  if (!shapes.empty()) {
    sentences.push_back(absl::StrCat(
        "It has ", Counted(std::ssize(shapes), "tensor"),
        " in another shape than the model's, which ", prefix,
        "fresh_if_resized or ", prefix,
        "overlap_if_resized would allow: ", JoinSome(shapes), "."));
  }
  return absl::StrJoin(sentences, " ");
}

}  // namespace vla

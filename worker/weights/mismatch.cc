#include "worker/weights/mismatch.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr size_t kMaxListBytes = 400;

// With * for its numbers, and for all past its first `parts`.
std::string Generalized(const std::string& name, size_t parts) {
  std::vector<std::string_view> words = absl::StrSplit(name, '.');
  for (std::string_view& word : words) {
    if (!word.empty() && std::ranges::all_of(word, absl::ascii_isdigit))
      word = "*";
  }
  if (words.size() > parts) {
    words.resize(parts);
    if (words.back() != "*") words.emplace_back("*");
  }
  return absl::StrJoin(words, ".");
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

std::string ListNames(const std::vector<std::string>& names) {
  std::vector<std::string> entries = names;
  for (size_t parts = 12;
       parts > 1 && absl::StrJoin(entries, ", ").size() > kMaxListBytes;
       --parts) {
    std::set<std::string> patterns;
    for (const std::string& name : names)
      patterns.insert(Generalized(name, parts));
    entries.assign(patterns.begin(), patterns.end());
  }
  return JoinSome(entries);
}

std::string DescribeMismatch(const Matching& matching, const TensorMap& model,
                             const std::string& prefix) {
  std::vector<std::string> sentences;
  if (!matching.missing.empty()) {
    sentences.push_back(absl::StrCat(
        "It lacks ", Counted(std::ssize(matching.missing), "tensor"),
        " of the model, which ", prefix,
        "allow_missing would start fresh: ", ListNames(matching.missing), "."));
  }
  if (!matching.unexpected.empty()) {
    sentences.push_back(absl::StrCat(
        "The model lacks ", Counted(std::ssize(matching.unexpected), "tensor"),
        " of it, which ", prefix, "allow_unexpected would pass over: ",
        ListNames(matching.unexpected), "."));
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
        " in another shape, which ", prefix, "fresh_if_resized or ", prefix,
        "overlap_if_resized would allow: ", JoinSome(shapes), "."));
  }
  return absl::StrJoin(sentences, " ");
}

}  // namespace vla

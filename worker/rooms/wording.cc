#include "worker/rooms/wording.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "worker/rooms/choice.h"
#include "worker/text/unicode.h"

namespace vla::rooms {
namespace {

constexpr auto kFurnitureNouns = std::to_array<std::string_view>(
    {"armchair", "bed",      "bench",      "bookcase", "bookshelf",
     "cabinet",  "chair",    "chandelier", "chest",    "console",
     "couch",    "crib",     "desk",       "dresser",  "footstool",
     "lamp",     "loveseat", "nightstand", "ottoman",  "plant",
     "rug",      "shelf",    "sideboard",  "sofa",     "stand",
     "stool",    "table",    "unit",       "vase",     "wardrobe"});
// Part of the kind when they stand before its noun.
constexpr auto kKindWords = std::to_array<std::string_view>(
    {"bar", "bedside", "bunk", "ceiling", "coffee", "corner", "dining",
     "double", "dressing", "floor", "lounge", "office", "pendant", "shelving",
     "side", "single", "tv", "wall", "wine"});
// What follows one of these is about the object's parts or its use.
constexpr auto kDetailWords = std::to_array<std::string_view>(
    {"featuring", "features", "for", "has", "having", "in", "made", "on",
     "that", "which", "with"});
constexpr auto kFillerWords = std::to_array<std::string_view>(
    {"a", "an", "and", "is", "of", "or", "the", "these", "this"});

bool IsAmong(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string Lowered(std::string_view bytes) {
  return text::ToLowercase(text::RepairUtf8(bytes));
}

struct Subject {
  std::vector<std::string> qualities;
  std::string kind;
};

Subject SubjectOf(std::string_view desc) {
  const std::string lowered = Lowered(desc);
  std::vector<std::string> words;
  for (const std::string_view word : absl::StrSplit(
           lowered, absl::ByAnyChar(" \t\r\n,.;:!?()\""), absl::SkipEmpty())) {
    if (IsAmong(word, kDetailWords) && !words.empty()) break;
    if (!IsAmong(word, kFillerWords)) words.emplace_back(word);
  }
  if (words.empty()) return {{}, "object"};
  const auto is_noun = [](std::string_view word) {
    return IsAmong(word, kFurnitureNouns);
  };
  auto first = std::ranges::find_if(words, is_noun);
  if (first == words.end()) --first;
  const auto last = std::find_if_not(first + 1, words.end(), is_noun);
  if (first != words.begin() && IsAmong(first[-1], kKindWords)) --first;
  return {{words.begin(), first}, absl::StrJoin(first, last, " ")};
}

}  // namespace

std::string KindOf(std::string_view desc) { return SubjectOf(desc).kind; }

std::string RequestFrom(std::string_view desc, RandomStream& random) {
  const Subject subject = SubjectOf(desc);
  std::string request;
  int64_t wanted = Below(3, random);
  int64_t left = std::ssize(subject.qualities);
  for (const std::string& quality : subject.qualities) {
    if (Below(left--, random) >= wanted) continue;
    request += quality + " ";
    --wanted;
  }
  return request + subject.kind;
}

double PromptMatch(std::string_view request, std::string_view desc) {
  const std::string lowered = Lowered(desc);
  const std::vector<std::string> words =
      absl::StrSplit(Lowered(request), ' ', absl::SkipEmpty());
  if (words.empty()) return 0;
  const auto found = std::ranges::count_if(words, [&](const std::string& word) {
    return absl::StrContains(lowered, word);
  });
  return static_cast<double>(found) / static_cast<double>(words.size());
}

}  // namespace vla::rooms

#include "worker/text/added_tokens.h"

#include <algorithm>
#include <span>
#include <utility>

#include "common/base/status.h"
#include "worker/text/unicode.h"

namespace vla::text {

absl::StatusOr<AddedToken> AddedToken::FromJson(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"id", "content", "special", "lstrip",
                                       "rstrip", "single_word", "normalized"}));
  AddedToken token;
  VLA_ASSIGN_OR_RETURN(token.id, IntegerField(json, "id", 0, INT32_MAX));
  VLA_ASSIGN_OR_RETURN(token.content, StringField(json, "content"));
  VLA_ASSIGN_OR_RETURN(token.special, FlagField(json, "special", false));
  VLA_ASSIGN_OR_RETURN(token.lstrip, FlagField(json, "lstrip", false));
  VLA_ASSIGN_OR_RETURN(token.rstrip, FlagField(json, "rstrip", false));
  VLA_ASSIGN_OR_RETURN(token.single_word,
                       FlagField(json, "single_word", false));
  VLA_ASSIGN_OR_RETURN(token.normalized,
                       FlagField(json, "normalized", !token.special));
  return token;
}

Json AddedToken::ToJson() const {
  return {{"id", id},
          {"content", content},
          {"special", special},
          {"lstrip", lstrip},
          {"rstrip", rstrip},
          {"single_word", single_word},
          {"normalized", normalized}};
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens)
    : tokens_(std::move(tokens)) {
  std::ranges::stable_sort(tokens_, {}, &AddedToken::content);
}

const AddedToken* AddedTokenFinder::LongestAtStart(
    std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;
  for (size_t i = 0; i < text.size(); ++i) {
    // They agree on the bytes before i, and one that ends there comes first.
    candidates = std::ranges::equal_range(
        candidates, text.substr(i, 1), {}, [&](const AddedToken& token) {
          return std::string_view(token.content).substr(i, 1);
        });
    if (candidates.empty()) break;
    if (candidates[0].content.size() == i + 1) longest = candidates.data();
  }
  return longest;
}

std::vector<Segment> AddedTokenFinder::Split(std::string_view text,
                                             bool find_special) const {
  std::vector<Segment> segments;
  size_t done = 0;
  // Kept, so that a run of white space that is full of tokens is read once.
  size_t space_end = 0;
  for (size_t end = 0; end < text.size();) {
    const size_t start = end;
    const AddedToken* token = LongestAtStart(text.substr(start));
    end += token == nullptr ? 1 : token->content.size();
    if (token == nullptr || (token->special && !find_special)) continue;
    if (token->single_word && (EndsWithWord(text.substr(0, start)) ||
                               StartsWithWord(text.substr(end)))) {
      continue;
    }
    std::string_view before = text.substr(done, std::max(start, done) - done);
    if (token->lstrip) before = StripTrailingSpace(before);
    if (!before.empty()) segments.push_back({std::nullopt, before});
    segments.push_back({token->id, {}});
    if (token->rstrip && space_end < end) {
      space_end = text.size() - StripLeadingSpace(text.substr(end)).size();
    }
    done = token->rstrip ? space_end : end;
  }
  if (done < text.size()) segments.push_back({std::nullopt, text.substr(done)});
  return segments;
}

}  // namespace vla::text

#include "worker/text/unigram.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "common/base/status.h"
#include "worker/text/unicode.h"

namespace vla::text {
namespace {

// Bounds the work at each character.
constexpr size_t kMaxPieceBytes = 256;
// How far below the rarest piece an unknown character scores.
constexpr double kUnknownPenalty = 10;

}  // namespace

absl::StatusOr<Unigram> Unigram::FromJson(const Json& json) {
  VLA_RETURN_IF_ERROR(
      CheckKeys(json, {"type", "vocab", "unk_id", "byte_fallback"}));
  const Json& entries = Field(json, "vocab");
  if (!entries.is_array() || entries.empty()) {
    return absl::InvalidArgumentError("vocab: expected a list of pieces");
  }
  Unigram model;
  std::vector<std::string> pieces;
  for (const Json& entry : entries) {
    if (!entry.is_array() || entry.size() != 2 || !entry[0].is_string() ||
        !entry[1].is_number() ||
        entry[0].get_ref<const std::string&>().size() > kMaxPieceBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "vocab.", pieces.size(), ": expected a piece of at most ",
          kMaxPieceBytes, " bytes, and its score"));
    }
    pieces.push_back(entry[0].get<std::string>());
    model.scores_.push_back(entry[1].get<double>());
    model.longest_ = std::max(model.longest_, pieces.back().size());
  }
  VLA_ASSIGN_OR_RETURN(const bool fallback,
                       FlagField(json, "byte_fallback", false));
  VLA_RETURN_IF_ERROR(model.SetVocabulary(std::move(pieces), fallback));
  VLA_ASSIGN_OR_RETURN(const int64_t unknown,
                       IntegerField(json, "unk_id", 0, model.size() - 1));
  model.unknown_ = static_cast<int32_t>(unknown);
  model.unknown_score_ = std::ranges::min(model.scores_) - kUnknownPenalty;
  return model;
}

Json Unigram::ToJson() const {
  Json json = {{"type", "Unigram"},
               {"unk_id", unknown_},
               {"byte_fallback", byte_fallback()}};
  Json& entries = json["vocab"];
  for (size_t id = 0; id < scores_.size(); ++id) {
    entries.push_back(Json::array({tokens()[id], scores_[id]}));
  }
  return json;
}

std::optional<int32_t> Unigram::FindPiece(std::string_view text,
                                          const IdSet& barred) const {
  const std::optional<int32_t> id = Find(text);
  if (!id || *id == unknown_ || barred.contains(*id) ||
      (byte_fallback() && FallbackByte(text))) {
    return std::nullopt;
  }
  return id;
}

std::vector<Unigram::Path> Unigram::BestPaths(std::string_view word,
                                              const IdSet& barred) const {
  std::vector<Path> best(word.size() + 1);
  for (size_t start = 0; start < word.size();) {
    // Of equal paths, that with the longest last piece stays.
    const auto offer = [&](size_t length, int32_t id, double score) {
      const double sum = best[start].score + score;
      Path& path = best[start + length];
      if (path.length == 0 || sum > path.score) {
        path = {sum, id, static_cast<int32_t>(length)};
      }
    };
    const std::string_view rest = word.substr(start);
    const size_t first = FirstCharacter(rest).size();
    if (!FindPiece(rest.substr(0, first), barred)) {
      offer(first, unknown_, unknown_score_);
    }
    for (size_t length = first; length <= std::min(longest_, rest.size());
         ++length) {
      if (const auto id = FindPiece(rest.substr(0, length), barred)) {
        offer(length, *id, scores_[*id]);
      }
    }
    start += first;
  }
  return best;
}

void Unigram::Encode(std::string_view word, const IdSet& barred,
                     std::vector<int64_t>& ids) const {
  const std::vector<Path> best = BestPaths(word, barred);
  // Last first. Unknown characters in a row count as one piece.
  std::vector<std::pair<int32_t, size_t>> pieces;
  for (size_t end = word.size(); end > 0; end -= best[end].length) {
    const int32_t id = best[end].id;
    if (id != unknown_ || pieces.empty() || pieces.back().first != unknown_) {
      pieces.emplace_back(id, 0);
    }
    pieces.back().second += best[end].length;
  }
  std::vector<int32_t> spelt;
  for (const auto& [id, length] : std::views::reverse(pieces)) {
    if (id != unknown_ || !AppendBytes(word.substr(0, length), barred, spelt)) {
      spelt.push_back(id);
    }
    word.remove_prefix(length);
  }
  ids.insert(ids.end(), spelt.begin(), spelt.end());
}

}  // namespace vla::text

#include "worker/text/tokenizer_fitting.h"

#include <set>

#include "common/base/status.h"
#include "worker/text/added_tokens.h"
#include "worker/text/bpe_training.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/unicode.h"

namespace vla {
namespace {

using text::Json;

constexpr char kQwenWords[] =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace

absl::StatusOr<Tokenizer> FitTokenizer(std::span<const std::string> texts,
                                       std::span<const std::string> phrases,
                                       int64_t vocab_size) {
  const Json split = {{"type", "Split"},
                      {"pattern", {{"Regex", kQwenWords}}},
                      {"behavior", "Isolated"},
                      {"invert", false}};
  const Json steps = {
      {"type", "Sequence"},
      {"pretokenizers",
       Json::array({split, text::ByteLevelJson(/*use_regex=*/false)})}};
  VLA_ASSIGN_OR_RETURN(const auto splitter,
                       text::PreTokenizer::FromJson(steps));
  absl::flat_hash_map<std::string, int64_t> word_counts;
  for (const std::string& sample : texts) {
    VLA_ASSIGN_OR_RETURN(const auto words, splitter.Split(text::ToNfc(sample)));
    for (const std::string& word : words) ++word_counts[word];
  }

  const Json model = text::TrainBpe(word_counts, vocab_size);
  Json file = Json::parse(text::ByteLevelFile(model, /*use_regex=*/false));
  file["normalizer"] = {{"type", "NFC"}};
  file["pre_tokenizer"] = steps;
  const Json& pieces = model.at("vocab");
  Json& added = file["added_tokens"] = Json::array();
  for (const std::string& phrase : std::set(phrases.begin(), phrases.end())) {
    if (pieces.contains(phrase) || phrase.size() > text::AddedToken::kMaxBytes)
      continue;
    const auto id = static_cast<int64_t>(pieces.size() + added.size());
    added.push_back(text::AddedToken{id, phrase}.ToJson());
  }
  return Tokenizer::FromJson(file.dump());
}

}  // namespace vla

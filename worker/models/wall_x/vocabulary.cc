#include "worker/models/wall_x/vocabulary.h"

#include <utility>

namespace vla::wall_x {
namespace {

constexpr char kStateToken[] = "<|propri|>";

absl::StatusOr<std::string_view> Asset(const Assets& assets, const char* name) {
  const auto found = assets.find(name);
  if (found != assets.end()) return std::string_view(found->second);
  return absl::FailedPreconditionError(
      absl::StrCat("the Wall-X checkpoint lacks ", name));
}

}  // namespace

std::string CameraWords(const Camera& camera) {
  return absl::StrCat(" ", camera.view, ": ");
}

std::string FastTokenName(int64_t number) {
  return absl::StrCat("<|action_token_", number, "|>");
}

std::vector<std::string> AddedTokens(int64_t fast_tokens) {
  std::vector<std::string> tokens = {kStateToken, "<|action|>"};
  for (int64_t i = 0; i < fast_tokens; ++i) tokens.push_back(FastTokenName(i));
  return tokens;
}

absl::StatusOr<Vocabulary> Vocabulary::FromAssets(const Assets& assets,
                                                  const Config& config) {
  VLA_ASSIGN_OR_RETURN(const auto text, Asset(assets, kTokenizerFile));
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer,
                       WithContext(Tokenizer::FromJson(text), kTokenizerFile));
  VLA_ASSIGN_OR_RETURN(qwen::Chat chat,
                       qwen::Chat::Create(tokenizer, config.token_side()));
  Vocabulary vocabulary = {std::move(chat)};
  VLA_ASSIGN_OR_RETURN(vocabulary.state_id, tokenizer.IdOf(kStateToken));
  if (config.flow()) return vocabulary;

  VLA_ASSIGN_OR_RETURN(const auto pieces, Asset(assets, kFastTokenizerFile));
  VLA_ASSIGN_OR_RETURN(const auto scaling, Asset(assets, kFastConfigFile));
  VLA_ASSIGN_OR_RETURN(vocabulary.fast,
                       FastTokenizer::FromJson(pieces, scaling));
  for (int64_t i = 0; i < vocabulary.fast->vocab_size(); ++i) {
    VLA_ASSIGN_OR_RETURN(const int64_t id, tokenizer.IdOf(FastTokenName(i)));
    if (i == 0) vocabulary.first_fast_id = id;
    if (id == vocabulary.first_fast_id + i) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        kTokenizerFile, ": ", FastTokenName(i),
        " does not follow the action token before it; use a tokenizer in which "
        "they are in order"));
  }
  return vocabulary;
}

absl::StatusOr<Config> ConfigFromAssets(const v1::Job& job,
                                        const v1::DataProfile& data,
                                        const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(const auto text, Asset(assets, kConfigFile));
  VLA_ASSIGN_OR_RETURN(const Config stored,
                       WithContext(ReadConfig(text), kConfigFile));
  return Complete(job, data, stored);
}

}  // namespace vla::wall_x

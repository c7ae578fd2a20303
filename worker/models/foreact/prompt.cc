#include "worker/models/foreact/prompt.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "worker/models/sources.h"

namespace vla::foreact {

std::vector<std::string> SpecialTokens() {
  return {"<pad>", "<bos>", "<start_of_turn>", "<end_of_turn>"};
}

std::vector<std::string> FixedPhrases(const std::string& system_prompt) {
  return {absl::StrCat("user\n", system_prompt, "\n"), "model\n"};
}

PromptWriter::PromptWriter(Tokenizer tokenizer, std::string system_prompt)
    : tokenizer_(std::move(tokenizer)),
      system_prompt_(std::move(system_prompt)) {}

absl::StatusOr<PromptWriter> PromptWriter::Create(Tokenizer tokenizer,
                                                  std::string system_prompt,
                                                  int64_t max_tokens) {
  PromptWriter writer(std::move(tokenizer), std::move(system_prompt));
  const Tokenizer& own = writer.tokenizer_;
  VLA_ASSIGN_OR_RETURN(writer.opening_,
                       own.EncodeTemplate("<bos><start_of_turn>"));
  // So Gemma's has <bos> twice, which the released weights have learnt.
  writer.opening_.insert(writer.opening_.begin(), own.leading_tokens().begin(),
                         own.leading_tokens().end());
  VLA_ASSIGN_OR_RETURN(
      writer.closing_,
      own.EncodeTemplate("<end_of_turn>\n<start_of_turn>model\n"));
  writer.room_ =
      max_tokens - std::ssize(writer.opening_) - std::ssize(writer.closing_);
  if (std::ssize(EncodeLeniently(
          own, FixedPhrases(writer.system_prompt_)[0])) >= writer.room_) {
    return absl::InvalidArgumentError(absl::StrCat(
        "model.foreact.system_prompt leaves none of the ", max_tokens,
        " tokens for a sentence; shorten it, or raise max_input_text_tokens"));
  }
  return writer;
}

PromptWriter::Prompt PromptWriter::Write(std::string_view sentence) const {
  const std::string text = absl::StrCat(system_prompt_, "\n", sentence);
  std::vector<int64_t> ids = EncodeLeniently(
      tokenizer_, absl::StrCat("user\n", absl::StripAsciiWhitespace(text)));
  const bool truncated = std::ssize(ids) > room_;
  if (truncated) ids.resize(room_);
  ids.insert(ids.begin(), opening_.begin(), opening_.end());
  ids.insert(ids.end(), closing_.begin(), closing_.end());
  return {std::move(ids), truncated};
}

}  // namespace vla::foreact

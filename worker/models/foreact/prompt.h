#ifndef VLA_WORKER_MODELS_FOREACT_PROMPT_H_
#define VLA_WORKER_MODELS_FOREACT_PROMPT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/text/tokenizer.h"

namespace vla::foreact {

// Those that a tokenizer must have, and the fixed words of a prompt.
std::vector<std::string> SpecialTokens();
std::vector<std::string> FixedPhrases(const std::string& system_prompt);

// A sentence as one user's turn of Gemma's chat. Immutable, so thread-safe.
class PromptWriter {
 public:
  struct Prompt {
    std::vector<int64_t> ids;
    // The sentence lost its end. The layout round it never does.
    bool truncated;
  };

  // Refuses a system prompt that leaves no room for a sentence.
  static absl::StatusOr<PromptWriter> Create(Tokenizer tokenizer,
                                             std::string system_prompt,
                                             int64_t max_tokens);

  // Takes any bytes. What looks like a special token stays text.
  Prompt Write(std::string_view sentence) const;

 private:
  PromptWriter(Tokenizer tokenizer, std::string system_prompt);

  Tokenizer tokenizer_;
  std::string system_prompt_;
  std::vector<int64_t> opening_;
  std::vector<int64_t> closing_;
  // For the tokens between those.
  int64_t room_ = 0;
};

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_PROMPT_H_

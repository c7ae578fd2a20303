// A tokenizer for a language model that starts from nothing.
#ifndef VLA_WORKER_TEXT_TOKENIZER_FITTING_H_
#define VLA_WORKER_TEXT_TOKENIZER_FITTING_H_

#include <cstdint>
#include <span>
#include <string>

#include "worker/text/tokenizer.h"

namespace vla {

// Learns at most `vocab_size` word pieces, the 256 bytes among them, from words
// that are cut as Qwen cuts them. Each of `phrases`, such as the fixed parts of
// a prompt, becomes one token more. REQUIRES: valid UTF-8.
absl::StatusOr<Tokenizer> FitTokenizer(std::span<const std::string> texts,
                                       std::span<const std::string> phrases,
                                       int64_t vocab_size);

}  // namespace vla

#endif  // VLA_WORKER_TEXT_TOKENIZER_FITTING_H_

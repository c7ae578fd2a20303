// Text to ids and back, as Hugging Face's tokenizer.json describes it.
#ifndef VLA_WORKER_TEXT_TOKENIZER_H_
#define VLA_WORKER_TEXT_TOKENIZER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace vla {

// BPE or Unigram. Immutable, so thread-safe, and cheap to copy.
class Tokenizer {
 public:
  static constexpr int64_t kMaxFileBytes = 64 << 20;
  static constexpr int64_t kMaxTextBytes = 1 << 20;

  // From the text of a tokenizer.json. Errors name the key, and the caller adds
  // the file. Unimplemented for a component or option that we lack.
  static absl::StatusOr<Tokenizer> FromJson(std::string_view json);
  // 256 tokens, in which each byte is its own id.
  static Tokenizer Bytes();

  // A copy in which all of `tokens` are special. New ones get the next ids, in
  // order; those that were added before keep theirs.
  absl::StatusOr<Tokenizer> WithSpecialTokens(
      std::span<const std::string> tokens) const;

  // Ids run from 0 to size() - 1, added tokens included.
  int64_t size() const;
  // Of an added token, such as "<|im_start|>". NotFound for any other.
  absl::StatusOr<int64_t> IdOf(std::string_view token) const;

  // What the file's post_processor puts before and after a text, such as <bos>
  // and </s>. Encoding never adds them.
  const std::vector<int64_t>& leading_tokens() const;
  const std::vector<int64_t>& trailing_tokens() const;

  // For users' text: what looks like a special token stays text. To build a
  // prompt, encode each whole stretch between two special tokens in one call.
  // Refuses invalid UTF-8, and more than kMaxTextBytes. What the vocabulary
  // cannot spell becomes the file's unknown token, or without one is left out.
  absl::StatusOr<std::vector<int64_t>> Encode(std::string_view text) const;
  // For our own templates only: special tokens become their ids.
  absl::StatusOr<std::vector<int64_t>> EncodeTemplate(
      std::string_view text) const;

  // Special tokens are spelt out, and broken characters become U+FFFD.
  // OutOfRange for an id that is not the tokenizer's.
  absl::StatusOr<std::string> Decode(std::span<const int64_t> ids) const;
  // The same, but the result may be invalid UTF-8.
  absl::StatusOr<std::string> DecodeBytes(std::span<const int64_t> ids) const;
  // Of one token in the middle of a text. Unlike the two above, it keeps the
  // leading space that some files strip from the start of a text.
  absl::StatusOr<std::string> TokenBytes(int64_t id) const;

  // A tokenizer.json, from which FromJson makes an equal tokenizer.
  std::string ToJson() const;
  // By name, the files that transformers loads: tokenizer.json,
  // tokenizer_config.json and, for byte-level BPE, vocab.json and merges.txt.
  // `settings`, such as "eos_token" or "tokenizer_class", go into the second.
  std::map<std::string, std::string> Files(
      const std::map<std::string, std::string>& settings = {}) const;

 private:
  struct Stages;

  explicit Tokenizer(Stages stages);

  std::shared_ptr<const Stages> stages_;
};

}  // namespace vla

#endif  // VLA_WORKER_TEXT_TOKENIZER_H_

// The "model" of tokenizer.json: a vocabulary, and a way to spell words in it.
#ifndef VLA_WORKER_TEXT_WORD_MODEL_H_
#define VLA_WORKER_TEXT_WORD_MODEL_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "worker/text/json_fields.h"

namespace vla::text {

using IdSet = absl::flat_hash_set<int64_t>;

// The byte that a token such as "<0x0A>" stands for.
std::optional<char> FallbackByte(std::string_view token);

class WordModel {
 public:
  virtual ~WordModel() = default;

  // Appends the ids of `word`, as if the vocabulary lacked those in `barred`.
  // The unknown token alone is never barred.
  // REQUIRES: valid UTF-8, and not empty.
  virtual void Encode(std::string_view word, const IdSet& barred,
                      std::vector<int64_t>& ids) const = 0;
  virtual Json ToJson() const = 0;

  int64_t size() const { return std::ssize(tokens_); }
  const std::vector<std::string>& tokens() const { return tokens_; }
  // Whether a character without a token is spelt in tokens such as "<0x0A>".
  bool byte_fallback() const { return byte_fallback_; }
  std::optional<int32_t> Find(std::string_view token) const;

 protected:
  WordModel() = default;
  WordModel(WordModel&&) = default;
  WordModel& operator=(WordModel&&) = default;

  // `tokens` by id. Refuses one that is listed twice.
  absl::Status SetVocabulary(std::vector<std::string> tokens,
                             bool byte_fallback);
  // Appends the fallback token of every byte, or nothing if one has none.
  bool AppendBytes(std::string_view text, const IdSet& barred,
                   std::vector<int32_t>& ids) const;

 private:
  std::vector<std::string> tokens_;
  absl::flat_hash_map<std::string, int32_t> ids_;
  bool byte_fallback_ = false;
  std::array<std::optional<int32_t>, 256> fallback_ids_;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_WORD_MODEL_H_

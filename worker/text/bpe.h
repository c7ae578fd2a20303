// A vocabulary and its merges: the "model" of tokenizer.json.
#ifndef VLA_WORKER_TEXT_BPE_H_
#define VLA_WORKER_TEXT_BPE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "worker/text/json_fields.h"

namespace vla::text {

using TokenPair = std::pair<int32_t, int32_t>;

// The "model" that has `tokens`, by id, and `merges`, in the order of use.
Json BpeJson(std::span<const std::string> tokens,
             std::span<const TokenPair> merges);

class Bpe {
 public:
  static absl::StatusOr<Bpe> FromJson(const Json& json);
  Json ToJson() const;
  // The text of merges.txt.
  std::string MergesText() const;

  int64_t size() const { return std::ssize(tokens_); }
  // Whether a word that is in the vocabulary is taken whole.
  bool ignore_merges() const { return ignore_merges_; }
  // What a word's last token ends with, such as CLIP's "</w>"; or empty.
  const std::string& suffix() const { return suffix_; }
  // REQUIRES: 0 <= id < size().
  const std::string& Token(int64_t id) const { return tokens_[id]; }
  std::optional<int32_t> Find(std::string_view token) const;

  // Merges the tokens of one word, in O(n log n), and appends what is left.
  void Merge(std::span<const int32_t> word, std::vector<int64_t>& ids) const;

 private:
  struct Rule {
    int32_t rank;
    int32_t result;
  };

  Bpe() = default;
  absl::Status ReadVocabulary(const Json& json);
  absl::Status AddMerge(const Json& json);

  std::vector<std::string> tokens_;
  absl::flat_hash_map<std::string, int32_t> ids_;
  std::vector<TokenPair> merges_;
  absl::flat_hash_map<TokenPair, Rule> rules_;
  bool ignore_merges_ = false;
  std::string suffix_;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_BPE_H_

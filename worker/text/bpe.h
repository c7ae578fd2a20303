// Spells a word in bytes or characters, and merges those.
#ifndef VLA_WORKER_TEXT_BPE_H_
#define VLA_WORKER_TEXT_BPE_H_

#include <array>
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
#include "worker/text/word_model.h"

namespace vla::text {

using TokenPair = std::pair<int32_t, int32_t>;

// The "model" that has `tokens`, by id, and `merges`, in the order of use.
Json BpeJson(std::span<const std::string> tokens,
             std::span<const TokenPair> merges);

class Bpe final : public WordModel {
 public:
  // With `byte_level`, tokens are written in the byte alphabet.
  static absl::StatusOr<Bpe> FromJson(const Json& json, bool byte_level);

  // In O(n log n).
  void Encode(std::string_view word, const IdSet& barred,
              std::vector<int64_t>& ids) const override;
  Json ToJson() const override;
  // The text of merges.txt.
  std::string MergesText() const;

 private:
  struct Rule {
    int32_t rank;
    int32_t result;
  };

  Bpe() = default;
  absl::Status ReadByteOptions(const Json& json);
  absl::Status ReadCharacterOptions(const Json& json);
  absl::Status AddMerge(const Json& json);

  std::vector<int32_t> SpellBytes(std::string_view word,
                                  const IdSet& barred) const;
  std::vector<int32_t> SpellCharacters(std::string_view word,
                                       const IdSet& barred) const;
  // Appends what is left of `word`.
  void Merge(std::span<const int32_t> word, const IdSet& barred,
             std::vector<int64_t>& ids) const;

  std::vector<TokenPair> merges_;
  absl::flat_hash_map<TokenPair, Rule> rules_;
  // Whether a word that is in the vocabulary is taken whole.
  bool ignore_merges_ = false;

  bool byte_level_ = false;
  // What a word's last token ends with, such as CLIP's "</w>"; or empty.
  std::string suffix_;
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::array<std::optional<int32_t>, 256> last_byte_ids_;

  std::optional<int32_t> unknown_;
  // Whether unknown characters in a row share one token.
  bool fuse_unknown_ = false;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_BPE_H_

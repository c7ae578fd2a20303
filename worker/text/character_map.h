// The Precompiled normalizer: SentencePiece's table of replacements.
#ifndef VLA_WORKER_TEXT_CHARACTER_MAP_H_
#define VLA_WORKER_TEXT_CHARACTER_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace vla::text {

class CharacterMap {
 public:
  // The bytes are the size of a trie, that trie as a double array, and the
  // replacements, each of which ends with a zero.
  static absl::StatusOr<CharacterMap> FromBase64(std::string_view base64);

  // Fails where the text leads to a damaged part of the trie.
  // REQUIRES: valid UTF-8.
  absl::StatusOr<std::string> Apply(std::string_view text) const;

 private:
  CharacterMap() = default;
  // The replacement of the shortest key with which `text` starts.
  absl::StatusOr<std::optional<std::string_view>> Lookup(
      std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_CHARACTER_MAP_H_

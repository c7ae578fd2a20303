// Cuts text into the words within which tokens merge.
#ifndef VLA_WORKER_TEXT_PRE_TOKENIZER_H_
#define VLA_WORKER_TEXT_PRE_TOKENIZER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/text/json_fields.h"
#include "worker/text/pattern.h"

namespace vla::text {

class PreTokenizer {
 public:
  // Any number of Split and Digits, and then one ByteLevel.
  static absl::StatusOr<PreTokenizer> FromJson(const Json& json);

  // The words are not empty, and not yet in the byte alphabet.
  // REQUIRES: valid UTF-8.
  absl::StatusOr<std::vector<std::string>> Split(std::string_view text) const;

 private:
  // What becomes of a match.
  enum class Behavior : uint8_t {
    kIsolated,
    kRemoved,
    kMergedWithPrevious,
    kMergedWithNext,
    kContiguous,
  };
  struct Step {
    std::optional<Pattern> pattern;
    Behavior behavior = Behavior::kIsolated;
    bool invert = false;
    bool add_prefix_space = false;

    absl::Status Apply(std::string text, std::vector<std::string>& words) const;
  };

  PreTokenizer() = default;
  absl::Status Add(const Json& json);
  absl::Status AddSplit(const Json& json);
  absl::Status AddDigits(const Json& json);
  absl::Status AddByteLevel(const Json& json);

  std::vector<Step> steps_;
  bool has_byte_level_ = false;
};

// From {"Regex": ...} or {"String": ...}.
absl::StatusOr<Pattern> ReadPattern(const Json& json);

// A ByteLevel component, with every key that `tokenizers` demands.
Json ByteLevelJson(bool use_regex);
// The text of a tokenizer.json that has only `model` and that component.
std::string ByteLevelFile(const Json& model, bool use_regex);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_PRE_TOKENIZER_H_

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

// A component that writes spaces as a visible mark, and the decoder of the same
// name.
struct Metaspace {
  static absl::StatusOr<Metaspace> FromJson(const Json& json);

  std::string mark;
  // Whether a mark goes before each piece of text, or only the first.
  bool prepend = true;
  bool first_only = false;
  // Whether each mark starts a word.
  bool split = true;
};

class PreTokenizer {
 public:
  // Any number of Split, Digits and WhitespaceSplit, and then at most one
  // ByteLevel or Metaspace.
  static absl::StatusOr<PreTokenizer> FromJson(const Json& json);

  bool byte_level() const { return byte_level_; }
  // Whether it matters to Split that a text is `at_start` of the input.
  bool marks_start() const {
    return !steps_.empty() && steps_.back().prefix_first_only;
  }

  // The words are not empty, and not yet in the byte alphabet.
  // REQUIRES: valid UTF-8.
  absl::StatusOr<std::vector<std::string>> Split(std::string_view text,
                                                 bool at_start = true) const;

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
    // What a space becomes, and whether one goes before a text that has none.
    std::string space = " ";
    bool add_prefix_space = false;
    bool prefix_first_only = false;

    absl::Status Apply(std::string text, bool at_start,
                       std::vector<std::string>& words) const;
  };

  PreTokenizer() = default;
  absl::Status Add(const Json& json);
  absl::Status AddSplit(const Json& json);
  absl::Status AddDigits(const Json& json);
  absl::Status AddByteLevel(const Json& json);
  absl::Status AddWhitespaceSplit(const Json& json);
  absl::Status AddMetaspace(const Json& json);

  std::vector<Step> steps_;
  bool byte_level_ = false;
  bool has_last_step_ = false;
};

// From {"Regex": ...} or {"String": ...}.
absl::StatusOr<Pattern> ReadPattern(const Json& json);

// A ByteLevel component, with every key that `tokenizers` demands.
Json ByteLevelJson(bool use_regex);
// The text of a tokenizer.json that has only `model` and that component.
std::string ByteLevelFile(const Json& model, bool use_regex);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_PRE_TOKENIZER_H_

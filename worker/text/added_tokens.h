// Tokens that are found in a text as they stand, before it is cut into words.
#ifndef VLA_WORKER_TEXT_ADDED_TOKENS_H_
#define VLA_WORKER_TEXT_ADDED_TOKENS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/text/json_fields.h"

namespace vla::text {

struct AddedToken {
  // Bounds the work of a search at each byte.
  static constexpr size_t kMaxBytes = 256;

  static absl::StatusOr<AddedToken> FromJson(const Json& json);
  Json ToJson() const;

  int64_t id = 0;
  std::string content;
  bool special = false;
  // Whether it takes the white space on that side with it.
  bool lstrip = false;
  bool rstrip = false;
  // Whether it is passed over inside a word.
  bool single_word = false;
  // Whether it is sought after normalisation, rather than before.
  bool normalized = false;
};

// An added token, or the text between two.
struct Segment {
  std::optional<int64_t> id;
  std::string_view text;
};

class AddedTokenFinder {
 public:
  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  // Takes the leftmost token each time, and of those the longest.
  // REQUIRES: valid UTF-8.
  std::vector<Segment> Split(std::string_view text, bool find_special) const;

 private:
  const AddedToken* LongestAtStart(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_ADDED_TOKENS_H_

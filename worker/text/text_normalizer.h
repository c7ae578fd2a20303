#ifndef VLA_WORKER_TEXT_TEXT_NORMALIZER_H_
#define VLA_WORKER_TEXT_TEXT_NORMALIZER_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/text/json_fields.h"

namespace vla::text {

// The "normalizer" of tokenizer.json: any sequence of NFC, Lowercase,
// Precompiled, Prepend, Replace and Strip.
class TextNormalizer {
 public:
  static absl::StatusOr<TextNormalizer> FromJson(const Json& json);

  // Whether the start of the result always comes from the first character.
  bool keeps_start() const { return keeps_start_; }

  // Fails if the text grows more than 16-fold. REQUIRES: valid UTF-8.
  absl::StatusOr<std::string> Apply(std::string_view text) const;

 private:
  absl::Status Add(const Json& json);
  absl::Status AddPrecompiled(const Json& json);
  absl::Status AddPrepend(const Json& json);
  absl::Status AddReplace(const Json& json);
  absl::Status AddStrip(const Json& json);

  std::vector<std::function<absl::StatusOr<std::string>(std::string_view)>>
      steps_;
  bool keeps_start_ = true;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_TEXT_NORMALIZER_H_

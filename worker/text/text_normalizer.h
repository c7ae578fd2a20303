#ifndef VLA_WORKER_TEXT_TEXT_NORMALIZER_H_
#define VLA_WORKER_TEXT_TEXT_NORMALIZER_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/text/json_fields.h"

namespace vla::text {

// The "normalizer" of tokenizer.json: any sequence of NFC, Lowercase and
// Replace.
class TextNormalizer {
 public:
  static absl::StatusOr<TextNormalizer> FromJson(const Json& json);

  // REQUIRES: valid UTF-8.
  absl::StatusOr<std::string> Apply(std::string_view text) const;

 private:
  absl::Status Add(const Json& json);

  std::vector<std::function<absl::StatusOr<std::string>(std::string_view)>>
      steps_;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_TEXT_NORMALIZER_H_

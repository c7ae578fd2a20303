// The regular expressions of tokenizer.json, run by PCRE2.
#ifndef VLA_WORKER_TEXT_PATTERN_H_
#define VLA_WORKER_TEXT_PATTERN_H_

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

struct pcre2_real_code_8;

namespace vla::text {

// Thread-safe, and cheap to copy.
class Pattern {
 public:
  // The files are written for Oniguruma. Refuses syntax that PCRE2 may read in
  // another way, and an expression that can match nothing at all.
  static absl::StatusOr<Pattern> Compile(std::string_view expression);
  static absl::StatusOr<Pattern> Literal(std::string_view text);

  // The matches, as parts of `text`. Fails if one backtracks without end.
  // REQUIRES: valid UTF-8.
  absl::StatusOr<std::vector<std::string_view>> FindAll(
      std::string_view text) const;

 private:
  explicit Pattern(std::shared_ptr<pcre2_real_code_8> code)
      : code_(std::move(code)) {}

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_PATTERN_H_

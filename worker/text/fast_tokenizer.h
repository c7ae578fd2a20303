// FAST (Pertsch et al., 2025): a chunk of actions as a few tokens.
#ifndef VLA_WORKER_TEXT_FAST_TOKENIZER_H_
#define VLA_WORKER_TEXT_FAST_TOKENIZER_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/text/tokenizer.h"

namespace vla {

// Normalised actions: one row of `width` values for each step.
struct ActionRows {
  int64_t width = 0;
  std::vector<float> values;
};

struct FastTokens {
  std::vector<int64_t> ids;
  // Coefficients that were raised to min_token. If there are any, `ids` stand
  // for other actions than were given, which the caller should report.
  int64_t clamped = 0;
};

struct FastFitOptions {
  // Coefficients are rounded to multiples of 1 / scale.
  double scale = 10;
  // From 256 to 65536. Data with little variety leaves some ids unused.
  int64_t vocab_size = 1024;
};

// Immutable, so thread-safe, and cheap to copy.
class FastTokenizer {
 public:
  static constexpr int64_t kMaxSteps = 1024;
  static constexpr int64_t kMaxWidth = 256;

  // From the texts of upstream's two files. Errors name the file.
  static absl::StatusOr<FastTokenizer> FromJson(
      std::string_view tokenizer_json, std::string_view processor_config_json);
  // The chunks may differ in shape. Their order does not matter.
  static absl::StatusOr<FastTokenizer> Fit(std::span<const ActionRows> chunks,
                                           const FastFitOptions& options = {});

  // Every id is below this.
  int64_t vocab_size() const { return vocab_size_; }
  double scale() const { return scale_; }
  int64_t min_token() const { return min_token_; }

  // Refuses values that are not finite, or too large to be spelt.
  absl::StatusOr<FastTokens> Encode(const ActionRows& chunk) const;
  // InvalidArgument unless `ids` spell exactly steps * width coefficients, as a
  // model's output often does not.
  absl::StatusOr<ActionRows> Decode(std::span<const int64_t> ids, int64_t steps,
                                    int64_t width) const;

  // By name: tokenizer.json, tokenizer_config.json and processor_config.json.
  std::map<std::string, std::string> Files() const;

 private:
  FastTokenizer(Tokenizer bpe, double scale, int64_t min_token,
                int64_t vocab_size)
      : bpe_(std::move(bpe)),
        scale_(scale),
        min_token_(min_token),
        vocab_size_(vocab_size) {}

  Tokenizer bpe_;
  double scale_;
  int64_t min_token_;
  int64_t vocab_size_;
};

}  // namespace vla

#endif  // VLA_WORKER_TEXT_FAST_TOKENIZER_H_

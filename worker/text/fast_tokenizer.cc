#include "worker/text/fast_tokenizer.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "common/base/status.h"
#include "utf8_validity.h"
#include "worker/text/bpe_training.h"
#include "worker/text/dct.h"
#include "worker/text/json_fields.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/unicode.h"

namespace vla {
namespace {

using text::Json;

// So that no difference of two reaches the surrogates, which UTF-8 lacks.
constexpr int64_t kMaxCoefficient = 0xD7FF / 2;
constexpr int64_t kMaxVocabulary = 65536;

absl::Status CheckShape(int64_t steps, int64_t width) {
  if (steps >= 1 && steps <= FastTokenizer::kMaxSteps && width >= 1 &&
      width <= FastTokenizer::kMaxWidth) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "FAST takes 1 to ", FastTokenizer::kMaxSteps, " steps of 1 to ",
      FastTokenizer::kMaxWidth, " values, not ", steps, " of ", width));
}

absl::Status CheckScale(double scale) {
  if (scale >= 1e-6 && scale <= 1e6) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "scale: expected a number from 1e-6 to 1e6");
}

// The rounded coefficients, lowest frequency first.
absl::StatusOr<std::vector<int32_t>> Quantize(const ActionRows& chunk,
                                              double scale) {
  const int64_t size = std::ssize(chunk.values);
  if (chunk.width < 1 || size % chunk.width != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(size, " action values do not make rows of ", chunk.width));
  }
  VLA_RETURN_IF_ERROR(CheckShape(size / chunk.width, chunk.width));
  const std::vector<double> values(chunk.values.begin(), chunk.values.end());
  std::vector<int32_t> coefficients;
  coefficients.reserve(size);
  for (const double value : text::Dct(values, chunk.width)) {
    // Halves go to the even side, as in NumPy.
    const double rounded = std::nearbyint(value * scale);
    if (std::isnan(rounded) || std::abs(rounded) > kMaxCoefficient) {
      return absl::InvalidArgumentError(
          absl::StrCat("the actions give a FAST coefficient of ", rounded,
                       "; they must be finite, and normalised to about -1..1"));
    }
    coefficients.push_back(static_cast<int32_t>(rounded));
  }
  return coefficients;
}

// One character for each coefficient.
std::string Spell(std::span<const int32_t> coefficients, int64_t min_token) {
  std::u32string characters;
  for (const int32_t coefficient : coefficients) {
    characters +=
        static_cast<char32_t>(std::max<int64_t>(coefficient - min_token, 0));
  }
  return text::ToUtf8(characters);
}

struct Config {
  double scale = 0;
  int64_t min_token = 0;
  int64_t vocab_size = 0;
};

// Its time_horizon and action_dim are only defaults for upstream's decoding.
absl::StatusOr<Config> ReadConfig(std::string_view contents, int64_t tokens) {
  if (contents.size() > 1 << 20) {
    return absl::InvalidArgumentError("larger than 1 MB");
  }
  VLA_ASSIGN_OR_RETURN(const Json json, text::ParseLargeObject(contents));
  Config config;
  const Json& scale = text::Field(json, "scale");
  if (scale.is_number()) scale.get_to(config.scale);
  VLA_RETURN_IF_ERROR(CheckScale(config.scale));
  VLA_ASSIGN_OR_RETURN(
      config.min_token,
      text::IntegerField(json, "min_token", -kMaxCoefficient, kMaxCoefficient));
  VLA_ASSIGN_OR_RETURN(
      config.vocab_size,
      text::IntegerField(json, "vocab_size", tokens, kMaxVocabulary));
  return config;
}

}  // namespace

absl::StatusOr<FastTokenizer> FastTokenizer::FromJson(
    std::string_view tokenizer_json, std::string_view processor_config_json) {
  VLA_ASSIGN_OR_RETURN(
      Tokenizer bpe,
      WithContext(Tokenizer::FromJson(tokenizer_json), "tokenizer.json"));
  VLA_ASSIGN_OR_RETURN(
      const Config config,
      WithContext(ReadConfig(processor_config_json, bpe.size()),
                  "processor_config.json"));
  return FastTokenizer(std::move(bpe), config.scale, config.min_token,
                       config.vocab_size);
}

absl::StatusOr<FastTokenizer> FastTokenizer::Fit(
    std::span<const ActionRows> chunks, const FastFitOptions& options) {
  VLA_RETURN_IF_ERROR(CheckScale(options.scale));
  if (options.vocab_size < 256 || options.vocab_size > kMaxVocabulary) {
    return absl::InvalidArgumentError(absl::StrCat(
        "vocab_size: expected an integer from 256 to ", kMaxVocabulary));
  }
  if (chunks.empty()) {
    return absl::InvalidArgumentError("there are no actions to fit FAST on");
  }
  std::vector<std::vector<int32_t>> quantized;
  int64_t min_token = kMaxCoefficient;
  for (const ActionRows& chunk : chunks) {
    VLA_ASSIGN_OR_RETURN(auto coefficients,
                         WithContext(Quantize(chunk, options.scale),
                                     absl::StrCat("chunk ", quantized.size())));
    min_token = std::min<int64_t>(min_token, std::ranges::min(coefficients));
    quantized.push_back(std::move(coefficients));
  }

  // Upstream cuts its characters into words as if they were GPT-2's text.
  constexpr bool kUseRegex = true;
  VLA_ASSIGN_OR_RETURN(
      const auto splitter,
      text::PreTokenizer::FromJson(text::ByteLevelJson(kUseRegex)));
  absl::flat_hash_map<std::string, int64_t> word_counts;
  for (const auto& coefficients : quantized) {
    VLA_ASSIGN_OR_RETURN(const auto words,
                         splitter.Split(Spell(coefficients, min_token)));
    for (const std::string& word : words) ++word_counts[word];
  }
  VLA_ASSIGN_OR_RETURN(
      Tokenizer bpe,
      Tokenizer::FromJson(text::ByteLevelFile(
          text::TrainBpe(word_counts, options.vocab_size), kUseRegex)));
  return FastTokenizer(std::move(bpe), options.scale, min_token,
                       options.vocab_size);
}

absl::StatusOr<FastTokens> FastTokenizer::Encode(
    const ActionRows& chunk) const {
  VLA_ASSIGN_OR_RETURN(const auto coefficients, Quantize(chunk, scale_));
  const std::string spelt = Spell(coefficients, min_token_);
  FastTokens tokens;
  tokens.clamped = std::ranges::count_if(
      coefficients, [&](int32_t value) { return value < min_token_; });
  VLA_ASSIGN_OR_RETURN(tokens.ids, bpe_.Encode(spelt));
  // One that upstream fitted may lack bytes that its data never had.
  VLA_ASSIGN_OR_RETURN(const std::string kept, bpe_.DecodeBytes(tokens.ids));
  if (kept != spelt) {
    return absl::InvalidArgumentError(
        "the FAST tokenizer cannot spell these actions; fit one on this data");
  }
  return tokens;
}

absl::StatusOr<ActionRows> FastTokenizer::Decode(std::span<const int64_t> ids,
                                                 int64_t steps,
                                                 int64_t width) const {
  VLA_RETURN_IF_ERROR(CheckShape(steps, width));
  const absl::StatusOr<std::string> spelt = bpe_.DecodeBytes(ids);
  if (!spelt.ok()) return absl::InvalidArgumentError(spelt.status().message());
  if (!utf8_range::IsStructurallyValid(*spelt)) {
    return absl::InvalidArgumentError(
        "the FAST tokens spell only part of a coefficient");
  }
  const std::u32string characters = text::FromUtf8(*spelt);
  if (std::ssize(characters) != steps * width) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the FAST tokens spell ", characters.size(), " coefficients, but ",
        steps, " steps of ", width, " values need ", steps * width));
  }
  std::vector<double> coefficients;
  for (const char32_t character : characters) {
    coefficients.push_back(static_cast<double>(character + min_token_) /
                           scale_);
  }
  const std::vector<double> values = text::InverseDct(coefficients, width);
  return ActionRows{width, {values.begin(), values.end()}};
}

std::map<std::string, std::string> FastTokenizer::Files() const {
  const Json config = {
      {"processor_class", "UniversalActionProcessor"},
      {"auto_map",
       {{"AutoProcessor",
         "processing_action_tokenizer.UniversalActionProcessor"}}},
      {"scale", scale_},
      {"min_token", min_token_},
      {"vocab_size", vocab_size_},
      {"time_horizon", nullptr},
      {"action_dim", nullptr}};
  std::map<std::string, std::string> files = bpe_.Files();
  files.erase("vocab.json");
  files.erase("merges.txt");
  files["processor_config.json"] = config.dump(2);
  return files;
}

}  // namespace vla

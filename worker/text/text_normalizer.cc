#include "worker/text/text_normalizer.h"

#include "common/base/status.h"
#include "worker/text/character_map.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/unicode.h"

namespace vla::text {
namespace {

constexpr size_t kMaxNormalizers = 16;
// Each step could otherwise multiply the text's length.
constexpr size_t kMaxGrowth = 16;
constexpr size_t kMaxInsertedBytes = 4;

absl::StatusOr<std::string> InsertedText(const Json& json,
                                         std::string_view key) {
  VLA_ASSIGN_OR_RETURN(std::string text, StringField(json, key));
  if (text.size() <= kMaxInsertedBytes) return text;
  return Unsupported(key, text,
                     absl::StrCat("at most ", kMaxInsertedBytes, " bytes"));
}

absl::StatusOr<std::string> ReplaceAll(const Pattern& pattern,
                                       const std::string& content,
                                       std::string_view text) {
  VLA_ASSIGN_OR_RETURN(const auto matches, pattern.FindAll(text));
  std::string result;
  for (const std::string_view match : matches) {
    const size_t gap = match.data() - text.data();
    absl::StrAppend(&result, text.substr(0, gap), content);
    text.remove_prefix(gap + match.size());
  }
  return result.append(text);
}

}  // namespace

absl::StatusOr<TextNormalizer> TextNormalizer::FromJson(const Json& json) {
  TextNormalizer normalizer;
  if (!json.is_null()) VLA_RETURN_IF_ERROR(normalizer.Add(json));
  return normalizer;
}

absl::Status TextNormalizer::Add(const Json& json) {
  const Json& type = Field(json, "type");
  if (const Json& parts = Field(json, "normalizers");
      type == "Sequence" && parts.is_array()) {
    for (const Json& part : parts) VLA_RETURN_IF_ERROR(Add(part));
    return absl::OkStatus();
  }
  if (steps_.size() == kMaxNormalizers) {
    return absl::InvalidArgumentError(
        absl::StrCat("normalizer: more than ", kMaxNormalizers, " steps"));
  }
  if (type == "NFC" || type == "Lowercase") {
    steps_.emplace_back(type == "NFC" ? ToNfc : ToLowercase);
    return absl::OkStatus();
  }
  if (type == "Precompiled") {
    return WithContext(AddPrecompiled(json), "normalizer: Precompiled");
  }
  if (type == "Prepend") {
    return WithContext(AddPrepend(json), "normalizer: Prepend");
  }
  if (type == "Replace") {
    return WithContext(AddReplace(json), "normalizer: Replace");
  }
  if (type == "Strip") return WithContext(AddStrip(json), "normalizer: Strip");
  return Unsupported("normalizer", json,
                     "Lowercase, NFC, Precompiled, Prepend, Replace or Strip");
}

absl::Status TextNormalizer::AddPrecompiled(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "precompiled_charsmap"}));
  VLA_ASSIGN_OR_RETURN(const std::string base64,
                       StringField(json, "precompiled_charsmap"));
  VLA_ASSIGN_OR_RETURN(CharacterMap map, CharacterMap::FromBase64(base64));
  steps_.emplace_back(std::bind_front(&CharacterMap::Apply, std::move(map)));
  keeps_start_ = false;
  return absl::OkStatus();
}

absl::Status TextNormalizer::AddPrepend(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "prepend"}));
  VLA_ASSIGN_OR_RETURN(std::string prefix, InsertedText(json, "prepend"));
  steps_.emplace_back([prefix = std::move(prefix)](std::string_view text) {
    return text.empty() ? std::string() : absl::StrCat(prefix, text);
  });
  return absl::OkStatus();
}

absl::Status TextNormalizer::AddReplace(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "pattern", "content"}));
  const Json& source = Field(json, "pattern");
  VLA_ASSIGN_OR_RETURN(const Pattern pattern,
                       WithContext(ReadPattern(source), "pattern"));
  VLA_ASSIGN_OR_RETURN(const std::string content,
                       InsertedText(json, "content"));
  steps_.emplace_back(std::bind_front(ReplaceAll, pattern, content));
  if (content.empty() || Field(source, "String") != " ") keeps_start_ = false;
  return absl::OkStatus();
}

absl::Status TextNormalizer::AddStrip(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "strip_left", "strip_right"}));
  VLA_ASSIGN_OR_RETURN(const bool left, FlagField(json, "strip_left", true));
  VLA_ASSIGN_OR_RETURN(const bool right, FlagField(json, "strip_right", true));
  steps_.emplace_back([left, right](std::string_view text) {
    if (left) text = StripLeadingSpace(text);
    return std::string(right ? StripTrailingSpace(text) : text);
  });
  if (left) keeps_start_ = false;
  return absl::OkStatus();
}

absl::StatusOr<std::string> TextNormalizer::Apply(std::string_view text) const {
  std::string result(text);
  for (const auto& step : steps_) {
    VLA_ASSIGN_OR_RETURN(result, step(result));
    if (result.size() > kMaxGrowth * text.size()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the tokenizer's normalizer makes this text more than ",
                       kMaxGrowth, " times as long"));
    }
  }
  return result;
}

}  // namespace vla::text

#include "worker/text/text_normalizer.h"

#include "common/base/status.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/unicode.h"

namespace vla::text {
namespace {

constexpr size_t kMaxNormalizers = 16;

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
  // A longer one would let each step multiply the text's length.
  const Json& content = Field(json, "content");
  if (type != "Replace" || !content.is_string() ||
      content.get<std::string>().size() > 1) {
    return Unsupported("normalizer", json,
                       "NFC, Lowercase, or Replace by at most one byte");
  }
  VLA_ASSIGN_OR_RETURN(const Pattern pattern,
                       WithContext(ReadPattern(Field(json, "pattern")),
                                   "normalizer: Replace: pattern"));
  steps_.emplace_back(
      std::bind_front(ReplaceAll, pattern, content.get<std::string>()));
  return absl::OkStatus();
}

absl::StatusOr<std::string> TextNormalizer::Apply(std::string_view text) const {
  std::string result(text);
  for (const auto& step : steps_) {
    VLA_ASSIGN_OR_RETURN(result, step(result));
  }
  return result;
}

}  // namespace vla::text

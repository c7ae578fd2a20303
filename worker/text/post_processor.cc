#include "worker/text/post_processor.h"

#include <string>
#include <utility>

#include "common/base/status.h"

namespace vla::text {
namespace {

constexpr size_t kMaxTokensPerSide = 64;

absl::Status AppendTokenId(const Json& id, int64_t size,
                           std::vector<int64_t>& side) {
  if (!id.is_number_unsigned() ||
      std::cmp_greater_equal(id.get<uint64_t>(), size)) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected ids from 0 to ", size - 1));
  }
  if (side.size() == kMaxTokensPerSide) {
    return absl::InvalidArgumentError(
        absl::StrCat("more than ", kMaxTokensPerSide, " tokens on one side"));
  }
  side.push_back(id.get<int64_t>());
  return absl::OkStatus();
}

absl::StatusOr<PostProcessor> ReadRoberta(const Json& json, int64_t size) {
  PostProcessor result;
  for (const auto& [key, side] : {std::pair("cls", &result.leading),
                                  std::pair("sep", &result.trailing)}) {
    const Json& token = Field(json, key);
    if (!token.is_array() || token.size() != 2) {
      return absl::InvalidArgumentError(
          absl::StrCat(key, ": expected a token and its id"));
    }
    VLA_RETURN_IF_ERROR(WithContext(AppendTokenId(token[1], size, *side), key));
  }
  return result;
}

absl::StatusOr<PostProcessor> ReadTemplate(const Json& json, int64_t size) {
  PostProcessor result;
  bool after_text = false;
  for (const Json& item : Field(json, "single")) {
    if (!after_text && Field(Field(item, "Sequence"), "id") == "A") {
      after_text = true;
      continue;
    }
    const auto name = StringField(Field(item, "SpecialToken"), "id");
    const Json& ids =
        Field(Field(Field(json, "special_tokens"), name.value_or("")), "ids");
    if (!name.ok() || !ids.is_array()) {
      return Unsupported("single", item, "A once, and listed special_tokens");
    }
    for (const Json& id : ids) {
      VLA_RETURN_IF_ERROR(AppendTokenId(
          id, size, after_text ? result.trailing : result.leading));
    }
  }
  if (!after_text) return absl::InvalidArgumentError("single: expected A");
  return result;
}

}  // namespace

absl::StatusOr<PostProcessor> PostProcessor::FromJson(const Json& json,
                                                      int64_t size) {
  const Json& type = Field(json, "type");
  if (json.is_null() || type == "ByteLevel") return PostProcessor();
  if (type == "RobertaProcessing") return ReadRoberta(json, size);
  if (type == "TemplateProcessing") return ReadTemplate(json, size);
  const Json& parts = Field(json, "processors");
  if (type != "Sequence" || !parts.is_array()) {
    return Unsupported(
        "type", json,
        "ByteLevel, RobertaProcessing, Sequence or TemplateProcessing");
  }
  PostProcessor result;
  for (const Json& part : parts) {
    VLA_ASSIGN_OR_RETURN(PostProcessor next, FromJson(part, size));
    if (next.leading.empty() && next.trailing.empty()) continue;
    if (!result.leading.empty() || !result.trailing.empty()) {
      return Unsupported("processors", part, "only one that adds tokens");
    }
    result = std::move(next);
  }
  return result;
}

}  // namespace vla::text

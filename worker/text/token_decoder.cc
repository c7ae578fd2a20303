#include "worker/text/token_decoder.h"

#include "absl/strings/str_replace.h"
#include "common/base/status.h"
#include "worker/text/byte_alphabet.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/word_model.h"

namespace vla::text {

absl::StatusOr<TokenDecoder> TokenDecoder::FromJson(const Json& json,
                                                    bool byte_level,
                                                    bool byte_fallback) {
  TokenDecoder decoder;
  decoder.byte_level_ = byte_level;
  decoder.byte_fallback_ = byte_fallback;
  const Json& type = Field(json, "type");
  const Json& parts = Field(json, "decoders");
  if (byte_level) {
    if (type != "ByteLevel") return Unsupported("decoder", json, "ByteLevel");
  } else if (type == "Metaspace") {
    VLA_ASSIGN_OR_RETURN(const Metaspace metaspace,
                         WithContext(Metaspace::FromJson(json), "decoder"));
    decoder.space_mark_ = metaspace.mark;
    decoder.strips_space_ = metaspace.prepend;
  } else if (type == "Sequence" && parts.is_array()) {
    VLA_RETURN_IF_ERROR(WithContext(decoder.ReadSequence(parts), "decoder"));
  } else {
    return Unsupported("decoder", json,
                       "Metaspace or a Sequence, or a ByteLevel pre_tokenizer");
  }
  return decoder;
}

absl::Status TokenDecoder::ReadSequence(const Json& parts) {
  size_t next = 0;
  const auto take = [&](const char* type) {
    if (next == parts.size() || Field(parts[next], "type") != type)
      return false;
    ++next;
    return true;
  };
  if (take("Replace")) VLA_RETURN_IF_ERROR(ReadReplace(parts[next - 1]));
  if (take("ByteFallback")) byte_fallback_ = true;
  // Without Fuse, it would strip every token.
  if (take("Fuse") && take("Strip")) {
    VLA_RETURN_IF_ERROR(ReadStrip(parts[next - 1]));
  }
  if (next == parts.size()) return absl::OkStatus();
  return Unsupported("decoders", parts[next],
                     "Replace, ByteFallback, Fuse and Strip, in that order");
}

absl::Status TokenDecoder::ReadReplace(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "pattern", "content"}));
  const Json& mark = Field(Field(json, "pattern"), "String");
  if (!mark.is_string() || Field(json, "content") != " ") {
    return Unsupported("decoders", json,
                       "one that turns a String into a space");
  }
  space_mark_ = mark.get<std::string>();
  return absl::OkStatus();
}

absl::Status TokenDecoder::ReadStrip(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "content", "start", "stop"}));
  if (Field(json, "content") != " " || Field(json, "start") != 1 ||
      Field(json, "stop") != 0) {
    return Unsupported("decoders", json, "one that strips one leading space");
  }
  strips_space_ = true;
  return absl::OkStatus();
}

std::string TokenDecoder::Bytes(std::string_view token, bool added) const {
  if (byte_level_) return added ? std::string(token) : FromByteAlphabet(token);
  if (const auto byte = FallbackByte(token); byte && byte_fallback_) {
    return {*byte};
  }
  return absl::StrReplaceAll(token, {{space_mark_, " "}});
}

void TokenDecoder::StripStart(std::string& text) const {
  if (strips_space_ && text.starts_with(' ')) text.erase(0, 1);
}

}  // namespace vla::text

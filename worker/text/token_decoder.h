// The "decoder" of tokenizer.json: from tokens back to bytes.
#ifndef VLA_WORKER_TEXT_TOKEN_DECODER_H_
#define VLA_WORKER_TEXT_TOKEN_DECODER_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/text/json_fields.h"

namespace vla::text {

class TokenDecoder {
 public:
  // The flags say how the model spells. With `byte_fallback`, "<0x0A>" is a
  // byte even if the file's decoder leaves that out, as SigLIP's does.
  static absl::StatusOr<TokenDecoder> FromJson(const Json& json,
                                               bool byte_level,
                                               bool byte_fallback);

  // Of a token in the middle of a text. REQUIRES: valid UTF-8.
  std::string Bytes(std::string_view token, bool added) const;
  // Drops the space that encoding puts before a text.
  void StripStart(std::string& text) const;

 private:
  TokenDecoder() = default;
  absl::Status ReadSequence(const Json& parts);
  absl::Status ReadReplace(const Json& json);
  absl::Status ReadStrip(const Json& json);

  bool byte_level_ = false;
  bool byte_fallback_ = false;
  std::string space_mark_;  // Such as "▁"; or empty.
  bool strips_space_ = false;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_TOKEN_DECODER_H_

#include "worker/text/word_model.h"

#include <charconv>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"

namespace vla::text {

std::optional<char> FallbackByte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) {
    return std::nullopt;
  }
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

std::optional<int32_t> WordModel::Find(std::string_view token) const {
  const auto found = ids_.find(token);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

absl::Status WordModel::SetVocabulary(std::vector<std::string> tokens,
                                      bool byte_fallback) {
  tokens_ = std::move(tokens);
  byte_fallback_ = byte_fallback;
  ids_.reserve(tokens_.size());
  for (const std::string& token : tokens_) {
    if (!ids_.emplace(token, static_cast<int32_t>(ids_.size())).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("vocab: ", Quoted(token), " is listed twice"));
    }
  }
  for (int byte = 0; byte_fallback && byte < 256; ++byte) {
    fallback_ids_[byte] = Find(absl::StrFormat("<0x%02X>", byte));
  }
  return absl::OkStatus();
}

bool WordModel::AppendBytes(std::string_view text, const IdSet& barred,
                            std::vector<int32_t>& ids) const {
  const size_t before = ids.size();
  for (const char byte : text) {
    const auto id = fallback_ids_[static_cast<uint8_t>(byte)];
    if (!id || barred.contains(*id)) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

}  // namespace vla::text

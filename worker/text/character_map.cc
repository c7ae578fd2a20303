#include "worker/text/character_map.h"

#include <bit>
#include <cstring>

#include "absl/strings/escaping.h"
#include "common/base/status.h"
#include "utf8_validity.h"
#include "worker/text/unicode.h"

namespace vla::text {
namespace {

static_assert(std::endian::native == std::endian::little);

// A longer grapheme is looked up character by character.
constexpr size_t kMaxGraphemeBytes = 5;
// For each byte of a key. NFKC needs 11, for U+FDFA.
constexpr size_t kMaxReplacementBytes = 16;

// A unit of the trie is either this bit and where a replacement starts, or a
// node: its byte, whether a key ends there, and the way to its children.
constexpr uint32_t kValueBit = 1U << 31;
constexpr uint32_t kLabelBits = kValueBit | 0xFF;
constexpr uint32_t kEndsKeyBit = 1U << 8;
constexpr uint32_t kFarBit = 1U << 9;

// The child for a byte lies at this place XOR that byte, and the value at it.
size_t ChildrenOf(size_t place, uint32_t unit) {
  const size_t distance = unit >> 10;
  return place ^ ((unit & kFarBit) != 0 ? distance * 256 : distance);
}

absl::Status DamagedMap() {
  return absl::InvalidArgumentError(
      "the tokenizer's precompiled_charsmap is damaged");
}

}  // namespace

absl::StatusOr<CharacterMap> CharacterMap::FromBase64(std::string_view base64) {
  std::string bytes;
  uint32_t size = 0;
  if (!absl::Base64Unescape(base64, &bytes) || bytes.size() < sizeof(size)) {
    return DamagedMap();
  }
  std::memcpy(&size, bytes.data(), sizeof(size));
  bytes.erase(0, sizeof(size));
  if (size == 0 || size % sizeof(uint32_t) != 0 || size > bytes.size()) {
    return DamagedMap();
  }
  CharacterMap map;
  map.units_.resize(size / sizeof(uint32_t));
  std::memcpy(map.units_.data(), bytes.data(), size);
  map.replacements_ = bytes.substr(size);
  return map;
}

absl::StatusOr<std::optional<std::string_view>> CharacterMap::Lookup(
    std::string_view text) const {
  size_t children = ChildrenOf(0, units_[0]);
  for (size_t i = 0; i < text.size() && text[i] != '\0'; ++i) {
    const uint32_t byte = static_cast<uint8_t>(text[i]);
    const size_t place = children ^ byte;
    if (place >= units_.size()) return DamagedMap();
    if ((units_[place] & kLabelBits) != byte) break;
    children = ChildrenOf(place, units_[place]);
    if ((units_[place] & kEndsKeyBit) == 0) continue;

    if (children >= units_.size()) return DamagedMap();
    const size_t start = units_[children] & ~kValueBit;
    if (start >= replacements_.size()) return DamagedMap();
    const std::string_view rest =
        std::string_view(replacements_)
            .substr(start, (i + 1) * kMaxReplacementBytes + 1);
    const std::string_view found = rest.substr(0, rest.find('\0'));
    if (found.size() == rest.size() ||
        !utf8_range::IsStructurallyValid(found)) {
      return DamagedMap();
    }
    return std::optional(found);
  }
  return std::optional<std::string_view>();
}

absl::StatusOr<std::string> CharacterMap::Apply(std::string_view text) const {
  std::string result;
  while (!text.empty()) {
    std::string_view grapheme = FirstGrapheme(text);
    text.remove_prefix(grapheme.size());
    if (grapheme.size() <= kMaxGraphemeBytes) {
      VLA_ASSIGN_OR_RETURN(const auto whole, Lookup(grapheme));
      if (whole) {
        result += *whole;
        continue;
      }
    }
    while (!grapheme.empty()) {
      const std::string_view character = FirstCharacter(grapheme);
      grapheme.remove_prefix(character.size());
      VLA_ASSIGN_OR_RETURN(const auto replacement, Lookup(character));
      result += replacement.value_or(character);
    }
  }
  return result;
}

}  // namespace vla::text

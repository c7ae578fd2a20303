#include "worker/text/byte_alphabet.h"

#include <array>
#include <cstdint>

#include "worker/text/unicode.h"

namespace vla::text {
namespace {

// What Latin-1 shows keeps its number. The other 68 bytes count up from U+0100.
constexpr auto kCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible =
        (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = visible ? byte : spare++;
  }
  return characters;
}();

constexpr auto kBytes = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacters[byte]] = byte;
  return bytes;
}();

}  // namespace

const std::vector<std::string>& ByteAlphabet() {
  static const auto* const alphabet = [] {
    auto* all = new std::vector<std::string>();
    for (const char32_t character : kCharacters) {
      all->push_back(ToUtf8({&character, 1}));
    }
    return all;
  }();
  return *alphabet;
}

std::string ToByteAlphabet(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) {
    token += ByteAlphabet()[static_cast<uint8_t>(byte)];
  }
  return token;
}

std::string FromByteAlphabet(std::string_view token) {
  std::string bytes;
  for (const char32_t character : FromUtf8(token)) {
    if (character >= kBytes.size() || kBytes[character] < 0) {
      return std::string(token);
    }
    bytes += static_cast<char>(kBytes[character]);
  }
  return bytes;
}

}  // namespace vla::text

// Byte-level vocabularies write each byte as one visible character.
#ifndef VLA_WORKER_TEXT_BYTE_ALPHABET_H_
#define VLA_WORKER_TEXT_BYTE_ALPHABET_H_

#include <string>
#include <string_view>
#include <vector>

namespace vla::text {

// The character of each of the 256 bytes, in UTF-8.
const std::vector<std::string>& ByteAlphabet();

std::string ToByteAlphabet(std::string_view bytes);
// A token with a character outside the alphabet stands for itself.
// REQUIRES: valid UTF-8.
std::string FromByteAlphabet(std::string_view token);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_BYTE_ALPHABET_H_

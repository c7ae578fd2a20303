// UTF-8, and the few properties of characters that tokenizers ask about.
#ifndef VLA_WORKER_TEXT_UNICODE_H_
#define VLA_WORKER_TEXT_UNICODE_H_

#include <string>
#include <string_view>

namespace vla::text {

// Replaces each broken character with U+FFFD.
std::string RepairUtf8(std::string_view bytes);

// REQUIRES: no surrogates, and nothing above U+10FFFF.
std::string ToUtf8(std::u32string_view characters);

// All that follow REQUIRE valid UTF-8.
std::u32string FromUtf8(std::string_view text);

// Empty only if `text` is. A grapheme is an extended cluster of UAX 29.
std::string_view FirstCharacter(std::string_view text);
std::string_view FirstGrapheme(std::string_view text);

// Normalization Form C, in O(n log n).
std::string ToNfc(std::string_view text);

// Character by character, whatever stands beside it.
std::string ToLowercase(std::string_view text);

std::string_view StripLeadingSpace(std::string_view text);
std::string_view StripTrailingSpace(std::string_view text);

// Whether the first or last character is a word character, as UTS 18 has it.
bool StartsWithWord(std::string_view text);
bool EndsWithWord(std::string_view text);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_UNICODE_H_

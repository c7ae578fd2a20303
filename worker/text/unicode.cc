#include "worker/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "absl/log/absl_check.h"
#include "utf8_validity.h"
#include "worker/text/pattern.h"

namespace vla::text {
namespace {

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

int32_t PopFront(std::string_view& text) {
  int32_t character = 0;
  const auto bytes =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                       std::ssize(text), &character);
  ABSL_CHECK_GT(bytes, 0);
  text.remove_prefix(bytes);
  return character;
}

std::string_view LastCharacter(std::string_view text) {
  size_t start = text.size();
  while (start > 0) {
    if (!IsContinuation(text[--start])) break;
  }
  return text.substr(start);
}

bool IsSpace(std::string_view character) {
  static const auto* const space = new Pattern(*Pattern::Compile(R"(\s)"));
  return !space->FindAll(character)->empty();
}

bool IsWord(std::string_view character) {
  static const auto* const word = new Pattern(*Pattern::Compile(
      R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"));
  return !word->FindAll(character)->empty();
}

// How many of the first bytes could have begun one character, and at least 1.
size_t BrokenLength(std::string_view bytes) {
  size_t length = 1;
  for (; length < std::min<size_t>(bytes.size(), 3); ++length) {
    const std::string completed =
        std::string(bytes.substr(0, length + 1)) + "\x80\x80";
    if (utf8_range::SpanStructurallyValid(completed) == 0) break;
  }
  return length;
}

int CombiningClass(int32_t character) {
  return utf8proc_get_property(character)->combining_class;
}

}  // namespace

std::string RepairUtf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = utf8_range::SpanStructurallyValid(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(BrokenLength(bytes));
  }
}

std::string ToUtf8(std::u32string_view characters) {
  std::string text;
  for (const char32_t character : characters) {
    std::array<uint8_t, 4> bytes{};
    const auto size =
        utf8proc_encode_char(static_cast<int32_t>(character), bytes.data());
    text.append(bytes.begin(), bytes.begin() + size);
  }
  return text;
}

std::u32string FromUtf8(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) characters += static_cast<char32_t>(PopFront(text));
  return characters;
}

std::string_view FirstCharacter(std::string_view text) {
  std::string_view rest = text;
  if (!rest.empty()) PopFront(rest);
  return text.substr(0, text.size() - rest.size());
}

std::string_view FirstGrapheme(std::string_view text) {
  if (text.empty()) return text;
  std::string_view rest = text;
  int32_t state = 0;
  for (int32_t previous = PopFront(rest); !rest.empty();) {
    const size_t length = text.size() - rest.size();
    const int32_t next = PopFront(rest);
    if (utf8proc_grapheme_break_stateful(previous, next, &state)) {
      return text.substr(0, length);
    }
    previous = next;
  }
  return text;
}

// utf8proc_NFC orders marks in quadratic time, so that step is done here.
std::string ToNfc(std::string_view text) {
  constexpr auto kOptions =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::vector<int32_t> characters;
  while (!text.empty()) {
    std::array<int32_t, 8> parts{};
    const auto count = utf8proc_decompose_char(PopFront(text), parts.data(),
                                               parts.size(), kOptions, nullptr);
    ABSL_CHECK(count >= 0 && count <= std::ssize(parts));
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = characters.begin(); marks != characters.end();) {
    const auto end =
        std::ranges::find(marks, characters.end(), 0, CombiningClass);
    std::ranges::stable_sort(marks, end, {}, CombiningClass);
    marks = std::find_if(end, characters.end(), CombiningClass);
  }
  const auto count = utf8proc_normalize_utf32(characters.data(),
                                              std::ssize(characters), kOptions);
  ABSL_CHECK_GE(count, 0);
  return ToUtf8(std::u32string(characters.begin(), characters.begin() + count));
}

std::string ToLowercase(std::string_view text) {
  std::u32string lower;
  while (!text.empty()) {
    const int32_t character = PopFront(text);
    lower += static_cast<char32_t>(utf8proc_tolower(character));
    // The only one that becomes two: the dot stays.
    if (character == 0x130) lower += U'\u0307';
  }
  return ToUtf8(lower);
}

std::string_view StripLeadingSpace(std::string_view text) {
  while (!text.empty() && IsSpace(FirstCharacter(text))) PopFront(text);
  return text;
}

std::string_view StripTrailingSpace(std::string_view text) {
  while (!text.empty() && IsSpace(LastCharacter(text))) {
    text.remove_suffix(LastCharacter(text).size());
  }
  return text;
}

bool StartsWithWord(std::string_view text) {
  return !text.empty() && IsWord(FirstCharacter(text));
}

bool EndsWithWord(std::string_view text) {
  return !text.empty() && IsWord(LastCharacter(text));
}

}  // namespace vla::text

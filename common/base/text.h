// Text for people.
#ifndef VLA_COMMON_BASE_TEXT_H_
#define VLA_COMMON_BASE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace vla {

// One line of valid UTF-8 that a terminal shows and does not obey: control
// characters and stray bytes become \xNN. Idempotent.
std::string Printable(std::string_view text);

// `text` in quotes for a message, printable and cut to a readable length.
std::string Quoted(std::string_view text);

inline constexpr size_t kMaxIdentifierBytes = 64;
// Only letters, digits, - and _, so that it is safe in a path and as a label.
bool IsIdentifier(std::string_view text);

// "1 rank", "2 ranks".
std::string Counted(int64_t count, std::string_view noun);

// "99999", "11.2 M".
std::string FormatCount(int64_t count);

// Four significant digits.
std::string FormatNumber(double number);

// "12 kB", "143 MB", "1.5 GB".
std::string FormatBytes(int64_t bytes);

// "0.8s", "42s", "3m05s", "2h10m".
std::string FormatSeconds(double seconds);

}  // namespace vla

#endif  // VLA_COMMON_BASE_TEXT_H_

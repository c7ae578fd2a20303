#include "common/base/text.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "utf8_validity.h"

namespace vla {

std::string Printable(std::string_view text) {
  std::string out;
  size_t valid_until = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i >= valid_until) {
      valid_until = i + utf8_range::SpanStructurallyValid(text.substr(i));
    }
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are controls too. Their second byte is then a stray one.
    const bool c1_control = byte == 0xC2 && i + 1 < valid_until &&
                            static_cast<unsigned char>(text[i + 1]) < 0xA0;
    if (c1_control) valid_until = i;
    if (i >= valid_until || byte < 0x20 || byte == 0x7F) {
      absl::StrAppendFormat(&out, "\\x%02x", byte);
    } else {
      out += text[i];
    }
  }
  return out;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 120;
  return absl::StrCat("\"", Printable(text.substr(0, kMaxBytes)),
                      text.size() > kMaxBytes ? "...\"" : "\"");
}

bool IsIdentifier(std::string_view text) {
  return !text.empty() && text.size() <= kMaxIdentifierBytes &&
         std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_';
         });
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatCount(int64_t count) {
  if (count < 100'000) return absl::StrCat(count);
  return absl::StrFormat("%.1f M", static_cast<double>(count) / 1e6);
}

std::string FormatNumber(double number) {
  return absl::StrFormat("%.4g", number);
}

std::string FormatBytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return absl::StrFormat("%.1f GB", size / 1e9);
  if (size >= 1e6) return absl::StrFormat("%.0f MB", size / 1e6);
  return absl::StrFormat("%.0f kB", std::ceil(size / 1e3));
}

std::string FormatSeconds(double seconds) {
  if (seconds < 9.95) return absl::StrFormat("%.1fs", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return absl::StrCat(whole, "s");
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

}  // namespace vla

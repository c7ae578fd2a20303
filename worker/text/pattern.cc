#include "worker/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace vla::text {
namespace {

constexpr size_t kMaxExpressionBytes = 4096;

PCRE2_SPTR Units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

std::string ErrorText(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// The escape, property, count or single byte with which `rest` starts.
std::string_view FirstItem(std::string_view rest, bool in_class) {
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{") ||
      (!in_class && rest[0] == '{')) {
    const size_t close = rest.find('}');
    if (close != std::string_view::npos) return rest.substr(0, close + 1);
  }
  return rest.substr(0, rest[0] == '\\' ? 2 : 1);
}

// Whether both engines agree on `item`, with which `rest` starts.
bool IsPortable(std::string_view item, std::string_view rest, bool in_class) {
  if (item[0] == '\\') {
    return item.size() != 2 || !absl::ascii_isalnum(item[1]) ||
           absl::StrContains("sSdDfnrt", item[1]);
  }
  if (in_class) return item != "[" && !rest.starts_with("&&");
  if (item[0] == '{') {
    const std::string_view after = rest.substr(item.size());
    return item.find_first_not_of("{0123456789,}") == std::string_view::npos &&
           !after.starts_with('+') && !after.starts_with('?');
  }
  if (rest.starts_with("(?") || rest.starts_with("(*")) {
    return std::ranges::any_of(
        std::array{"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"},
        [&](const char* group) { return rest.starts_with(group); });
  }
  return item != "^" && item != "$" && !rest.starts_with("[]") &&
         !rest.starts_with("[^]");
}

absl::StatusOr<std::string> ForPcre2(std::string_view rest) {
  std::string expression;
  for (bool in_class = false; !rest.empty();) {
    const std::string_view item = FirstItem(rest, in_class);
    if (!IsPortable(item, rest, in_class)) {
      return absl::UnimplementedError(absl::StrCat(
          "the syntax at ", Quoted(rest.substr(0, 12)), " is not supported"));
    }
    if (item == "[" || item == "]") in_class = item == "[";
    // PCRE2's own \s also takes U+180E.
    if (item == "\\s") {
      expression += "\\p{White_Space}";
    } else if (item == "\\S") {
      expression += "\\P{White_Space}";
    } else {
      expression += item;
    }
    rest.remove_prefix(item.size());
  }
  return expression;
}

}  // namespace

absl::StatusOr<Pattern> Pattern::Compile(std::string_view expression) {
  if (expression.size() > kMaxExpressionBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("longer than ", kMaxExpressionBytes, " bytes"));
  }
  VLA_ASSIGN_OR_RETURN(const std::string source, ForPcre2(expression));
  int error = 0;
  PCRE2_SIZE offset = 0;
  std::shared_ptr<pcre2_code> code(
      pcre2_compile(Units(source), source.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error,
                    &offset, nullptr),
      pcre2_code_free);
  if (!code) return absl::InvalidArgumentError(ErrorText(error));
  uint32_t matches_empty = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty) {
    return absl::UnimplementedError(
        "one that can match the empty string is not supported");
  }
  // Where this fails, the interpreter runs it.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return Pattern(std::move(code));
}

absl::StatusOr<Pattern> Pattern::Literal(std::string_view text) {
  std::string expression;
  for (const char byte : text) {
    if (absl::ascii_ispunct(byte)) expression += '\\';
    expression += byte;
  }
  return Compile(expression);
}

absl::StatusOr<std::vector<std::string_view>> Pattern::FindAll(
    std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> found;
  for (size_t from = 0; from < text.size();) {
    // Checking the rest of the text at each match would be quadratic.
    const int result = pcre2_match(code_.get(), Units(text), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the tokenizer's pattern fails on this text: ", ErrorText(result)));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    found.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
    from = bounds[1];
  }
  return found;
}

}  // namespace vla::text

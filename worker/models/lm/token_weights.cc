#include "worker/models/lm/token_weights.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

namespace vla::lm {
namespace {

// For each byte, whether it is of a number under one of the keys. JSON parsers
// do not tell where a value was. REQUIRES: valid JSON.
std::vector<bool> FindNumbers(std::string_view json,
                              const std::set<std::string_view>& keys) {
  std::vector<bool> found(json.size());
  // Whether each open list or object, and the present value, is under a key.
  std::vector<bool> open = {false};
  bool under_key = false;
  std::string_view last_text;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      const size_t start = ++i;
      while (json[i] != '"') i += json[i] == '\\' ? 2 : 1;
      last_text = json.substr(start, i - start);
    } else if (c == ':') {
      under_key = open.back() || keys.contains(last_text);
    } else if (c == '{' || c == '[') {
      open.push_back(under_key);
    } else if (c == '}' || c == ']') {
      open.pop_back();
      under_key = open.back();
    } else if (c == '-' || absl::ascii_isdigit(c)) {
      const size_t end =
          std::min(json.find_first_not_of("+-.0123456789Ee", i), json.size());
      for (; i < end; ++i) found[i] = under_key;
      --i;
    }
  }
  return found;
}

std::vector<bool> WeightedBytes(const Settings& settings,
                                const std::string& text) {
  // The parser would stop at a zero byte.
  if (!settings.has_token_weights() || absl::StrContains(text, '\0') ||
      !hf::Json::accept(text))
    return {};
  const auto& given = settings.token_weights().keys();
  std::set<std::string_view> keys(given.begin(), given.end());
  if (keys.empty()) keys = {"pos", "rot", "size"};
  return FindNumbers(text, keys);
}

}  // namespace

bool HasWeightedNumbers(const Settings& settings, const std::string& answer) {
  return std::ranges::count(WeightedBytes(settings, answer), true) > 0;
}

std::vector<float> WeighTokens(const Settings& settings,
                               std::span<const std::string> pieces) {
  std::vector<float> weights(pieces.size(), 1);
  const std::vector<bool> numbers =
      WeightedBytes(settings, absl::StrJoin(pieces, ""));
  if (std::ranges::count(numbers, true) == 0) return weights;
  const Settings::TokenWeights& rule = settings.token_weights();
  auto next = numbers.begin();
  for (size_t i = 0; i < pieces.size(); ++i) {
    const auto end = next + std::ssize(pieces[i]);
    weights[i] = static_cast<float>(
        std::find(next, end, true) != end ? rule.numbers() : rule.others());
    next = end;
  }
  return weights;
}

}  // namespace vla::lm

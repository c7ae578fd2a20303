#include "worker/rooms/python_json.h"

#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

namespace vla::rooms {
namespace {

// Python's repr(): the fewest digits that read back the same.
std::string PythonFloat(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  const double size = std::abs(number);
  const bool plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> buffer = {};
  const auto written = std::to_chars(
      buffer.data(), buffer.data() + buffer.size(), number,
      plain ? std::chars_format::fixed : std::chars_format::scientific);
  std::string text(buffer.data(), written.ptr);
  if (plain && text.find('.') == std::string::npos) text += ".0";
  return text;
}

std::string AsciiJson(const nlohmann::ordered_json& scalar) {
  return scalar.dump(-1, ' ', /*ensure_ascii=*/true,
                     nlohmann::ordered_json::error_handler_t::replace);
}

void AppendPythonJson(const nlohmann::ordered_json& value, int indent,
                      size_t depth, std::string& out) {
  if (!value.is_structured() || value.empty()) {
    out += value.is_number_float() ? PythonFloat(value.get<double>())
                                   : AsciiJson(value);
    return;
  }
  const auto break_line = [&](size_t level) {
    if (indent > 0) out.append("\n").append(level * indent, ' ');
  };
  out += value.is_array() ? '[' : '{';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) out += indent > 0 ? "," : ", ";
    break_line(depth + 1);
    if (value.is_object()) out += AsciiJson(item.key()) + ": ";
    AppendPythonJson(*item, indent, depth + 1, out);
  }
  break_line(depth);
  out += value.is_array() ? ']' : '}';
}

}  // namespace

std::string PythonJson(const nlohmann::ordered_json& value, int indent) {
  std::string out;
  AppendPythonJson(value, indent, 0, out);
  return out;
}

}  // namespace vla::rooms

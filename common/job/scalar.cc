#include "common/job/scalar.h"

#include <cmath>
#include <cstdint>
#include <format>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "google/protobuf/reflection.h"

namespace vla {
namespace {

using google::protobuf::Reflection;

absl::Status Expected(std::string_view what, std::string_view text) {
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", what, ", not ", Quoted(text)));
}

// YAML 1.1 and Python both allow 100_000.
std::string WithoutUnderscores(std::string_view text) {
  return absl::StrReplaceAll(text, {{"_", ""}});
}

absl::StatusOr<double> ParseDouble(std::string_view text) {
  double value = 0;
  if (absl::SimpleAtod(WithoutUnderscores(text), &value) &&
      std::isfinite(value)) {
    return value;
  }
  return Expected("a number such as 0.5 or 1e-4", text);
}

template <typename Int>
absl::StatusOr<Int> ParseInteger(std::string_view text) {
  Int value = 0;
  if (absl::SimpleAtoi(WithoutUnderscores(text), &value)) return value;
  // 1e5 and 200.0 are whole numbers, but 10.000 may be one person's 10000.
  const absl::StatusOr<double> real = ParseDouble(text);
  if (!real.ok() || *real != std::trunc(*real) || text.ends_with(".000")) {
    return Expected("a whole number such as 10000", text);
  }
  constexpr auto kMax = static_cast<double>(std::numeric_limits<Int>::max());
  if (std::abs(*real) > std::min(kMax, 0x1p53)) {
    return Expected("a smaller number", text);
  }
  return static_cast<Int>(*real);
}

absl::StatusOr<bool> ParseBool(std::string_view text) {
  bool value = absl::EqualsIgnoreCase(text, "on");
  if (value || absl::EqualsIgnoreCase(text, "off") ||
      absl::SimpleAtob(text, &value)) {
    return value;
  }
  return Expected("true or false", text);
}

absl::StatusOr<int> ParseChoice(const Field& field, std::string_view text) {
  const auto& type = *field.enum_type();
  if (const auto* value = type.FindValueByName(absl::AsciiStrToUpper(text))) {
    return value->number();
  }
  std::vector<std::string> names(type.value_count());
  for (int i = 0; i < type.value_count(); ++i) {
    names[i] = absl::AsciiStrToLower(type.value(i)->name());
  }
  return Expected(absl::StrCat(names.size() > 1 ? "one of " : "",
                               absl::StrJoin(names, ", ")),
                  text);
}

template <typename T>
absl::Status Store(Message& message, const Field& field, int index,
                   absl::StatusOr<T> value,
                   void (Reflection::*set)(Message*, const Field*, T) const) {
  if (!value.ok()) return value.status();
  const Reflection& reflection = *message.GetReflection();
  if (!field.is_repeated()) {
    (reflection.*set)(&message, &field, *std::move(value));
    return absl::OkStatus();
  }
  const auto list = reflection.GetMutableRepeatedFieldRef<T>(&message, &field);
  if (index < list.size()) {
    list.Set(index, *value);
  } else {
    list.Add(*value);
  }
  return absl::OkStatus();
}

template <typename T>
T Load(const Message& message, const Field& field, int index,
       T (Reflection::*get)(const Message&, const Field*) const) {
  const Reflection& reflection = *message.GetReflection();
  if (!field.is_repeated()) return (reflection.*get)(message, &field);
  return reflection.GetRepeatedFieldRef<T>(message, &field).Get(index);
}

}  // namespace

absl::Status SetScalar(Message& message, const Field& field, int index,
                       std::string_view text) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return Store(message, field, index, ParseInteger<int32_t>(text),
                   &Reflection::SetInt32);
    case Field::CPPTYPE_INT64:
      return Store(message, field, index, ParseInteger<int64_t>(text),
                   &Reflection::SetInt64);
    case Field::CPPTYPE_DOUBLE:
      return Store(message, field, index, ParseDouble(text),
                   &Reflection::SetDouble);
    case Field::CPPTYPE_BOOL:
      return Store(message, field, index, ParseBool(text),
                   &Reflection::SetBool);
    case Field::CPPTYPE_ENUM:
      return Store(message, field, index, ParseChoice(field, text),
                   &Reflection::SetEnumValue);
    case Field::CPPTYPE_STRING:
      return Store<std::string>(message, field, index, std::string(text),
                                &Reflection::SetString);
    default:
      return Expected("a section of keys", text);
  }
}

std::string ScalarText(const Message& message, const Field& field, int index) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return absl::StrCat(Load(message, field, index, &Reflection::GetInt32));
    case Field::CPPTYPE_INT64:
      return absl::StrCat(Load(message, field, index, &Reflection::GetInt64));
    case Field::CPPTYPE_DOUBLE:
      return std::format("{}",
                         Load(message, field, index, &Reflection::GetDouble));
    case Field::CPPTYPE_BOOL:
      return Load(message, field, index, &Reflection::GetBool) ? "true"
                                                               : "false";
    case Field::CPPTYPE_ENUM:
      return absl::AsciiStrToLower(
          field.enum_type()
              ->FindValueByNumber(
                  Load(message, field, index, &Reflection::GetEnumValue))
              ->name());
    default:
      return Load(message, field, index, &Reflection::GetString);
  }
}

std::optional<double> ScalarNumber(const Message& message, const Field& field,
                                   int index) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return Load(message, field, index, &Reflection::GetInt32);
    case Field::CPPTYPE_INT64:
      return Load(message, field, index, &Reflection::GetInt64);
    case Field::CPPTYPE_DOUBLE:
      return Load(message, field, index, &Reflection::GetDouble);
    default:
      return std::nullopt;
  }
}

}  // namespace vla

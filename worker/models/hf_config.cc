#include "worker/models/hf_config.h"

#include <cmath>
#include <vector>

#include "common/base/json.h"
#include "common/base/text.h"
#include "proto/rules.pb.h"
#include "worker/models/sources.h"

namespace vla::hf {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Message = google::protobuf::Message;

std::string Shown(const Json& value) {
  return Quoted(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

bool Suits(const Json& value, const Field& field) {
  if (field.cpp_type() == Field::CPPTYPE_BOOL) return value.is_boolean();
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  const v1::Rule& rule = field.options().GetExtension(v1::rule);
  return (field.cpp_type() == Field::CPPTYPE_DOUBLE ||
          number == std::round(number)) &&
         number <= rule.max() &&
         (rule.has_above() ? number > rule.above() : number >= rule.min());
}

bool IsPlain(const Field& field) {
  return field.cpp_type() == Field::CPPTYPE_INT32 ||
         (!field.is_repeated() && (field.cpp_type() == Field::CPPTYPE_BOOL ||
                                   field.cpp_type() == Field::CPPTYPE_DOUBLE));
}

}  // namespace

const Json& Member(const Json& object, std::string_view key) {
  static const Json* const null = new Json();
  const auto found = object.find(key);
  return found == object.end() ? *null : *found;
}

absl::Status ReadField(const Json& value, std::string_view field,
                       Message& message) {
  if (value.is_null()) return absl::OkStatus();
  const Field& target = *message.GetDescriptor()->FindFieldByName(field);
  const auto suits = [&](const Json& one) { return Suits(one, target); };
  if (!(target.is_repeated() ? value.is_array() && !value.empty() &&
                                   std::ranges::all_of(value, suits)
                             : suits(value))) {
    return absl::InvalidArgumentError(absl::StrCat(
        field, ": ", Shown(value), " is of the wrong kind, or out of range"));
  }
  const auto& reflection = *message.GetReflection();
  if (target.is_repeated()) {
    reflection.ClearField(&message, &target);
    for (const Json& one : value)
      reflection.AddInt32(&message, &target, one.get<int>());
  } else if (target.cpp_type() == Field::CPPTYPE_BOOL) {
    reflection.SetBool(&message, &target, value.get<bool>());
  } else if (target.cpp_type() == Field::CPPTYPE_DOUBLE) {
    reflection.SetDouble(&message, &target, value.get<double>());
  } else {
    reflection.SetInt32(&message, &target, value.get<int>());
  }
  return absl::OkStatus();
}

absl::Status ReadFields(const Json& object, Message& message) {
  const auto& fields = *message.GetDescriptor();
  for (int i = 0; i < fields.field_count(); ++i) {
    if (!IsPlain(*fields.field(i))) continue;
    const std::string_view name = fields.field(i)->name();
    VLA_RETURN_IF_ERROR(ReadField(Member(object, name), name, message));
  }
  return absl::OkStatus();
}

absl::Status ExpectIfGiven(const Json& object, std::string_view key,
                           const Json& supported) {
  const Json& value = Member(object, key);
  if (value.is_null() || value == supported) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat(key, ": ", Shown(value),
                   " is not supported; use a model with ", supported.dump()));
}

absl::Status CheckMultiple(std::string_view key, int value,
                           std::string_view what, int unit) {
  if (value % unit == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      key, " must be a multiple of ", what, " (", unit, "), not ", value));
}

absl::StatusOr<Json> ReadConfigFile(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxConfigBytes));
  return WithContext(ParseJsonObject(text), path.string());
}

Json FieldsAsJson(const Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  Json json = Json::object();
  for (const Field* field : fields) {
    if (!IsPlain(*field)) continue;
    Json& value = json[field->name()];
    if (field->is_repeated()) {
      for (const int one : reflection.GetRepeatedFieldRef<int>(message, field))
        value.push_back(one);
    } else if (field->cpp_type() == Field::CPPTYPE_BOOL) {
      value = reflection.GetBool(message, field);
    } else if (field->cpp_type() == Field::CPPTYPE_DOUBLE) {
      value = reflection.GetDouble(message, field);
    } else {
      value = reflection.GetInt32(message, field);
    }
  }
  return json;
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace vla::hf

#include "server/web/job_yaml.h"

#include <vector>

#include "common/job/scalar.h"
#include "yaml-cpp/emitter.h"

namespace vla {
namespace {

void EmitSection(const Message& section, YAML::Emitter& out);

void EmitList(const Message& section, const Field& field, YAML::Emitter& out) {
  const auto& reflection = *section.GetReflection();
  const bool of_sections = field.message_type() != nullptr;
  out << (of_sections ? YAML::Block : YAML::Flow) << YAML::BeginSeq;
  for (int i = 0; i < reflection.FieldSize(section, &field); ++i) {
    if (of_sections) {
      EmitSection(reflection.GetRepeatedMessage(section, &field, i), out);
    } else {
      out << ScalarText(section, field, i);
    }
  }
  out << YAML::EndSeq;
}

void EmitSection(const Message& section, YAML::Emitter& out) {
  const auto& reflection = *section.GetReflection();
  if (section.ByteSizeLong() == 0) out << YAML::Flow;
  out << YAML::BeginMap;
  for (const Field* field : FieldsOf(*section.GetDescriptor())) {
    if (field->is_repeated() ? reflection.FieldSize(section, field) == 0
                             : !reflection.HasField(section, field))
      continue;
    out << YAML::Key << std::string(field->name()) << YAML::Value;
    if (field->is_repeated()) {
      EmitList(section, *field, out);
    } else if (field->message_type() != nullptr) {
      EmitSection(reflection.GetMessage(section, field), out);
    } else {
      out << ScalarText(section, *field);
    }
  }
  out << YAML::EndMap;
}

}  // namespace

std::string JobYaml(const v1::Job& job) {
  YAML::Emitter out;
  EmitSection(job, out);
  return std::string(out.c_str()) + "\n";
}

}  // namespace vla

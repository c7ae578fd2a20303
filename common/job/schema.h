// Looking up keys and values in the job file's schema.
#ifndef VLA_COMMON_JOB_SCHEMA_H_
#define VLA_COMMON_JOB_SCHEMA_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "proto/rules.pb.h"

namespace vla {

using Section = google::protobuf::Descriptor;
using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Something wrong with a job.
struct Problem {
  // Dotted, such as "train.optimizer.lr".
  std::string key;
  // What is wrong, and the remedy.
  std::string text;
};

std::vector<const Field*> FieldsOf(const Section& section);
const v1::Rule& RuleOf(const Field& field);

// "train" and "steps" give "train.steps".
std::string JoinKey(std::string_view section, std::string_view name);

// The field that `name` means in any letter case, or null.
const Field* FindField(const Section& section, std::string_view name);

// The valid dotted key nearest to `name`, which is unknown in the section at
// `section_key`. It is in another section if that one has the very name.
std::string NearestKey(const Section& section, std::string_view section_key,
                       std::string_view name);

// The values that `job` has, by dotted key, such as "data.datasets.0.path".
std::map<std::string, std::string> SettingsOf(const Message& job);

// Every dotted key of a job that takes a value. A list's index is "N".
std::vector<std::string> AllKeys();

}  // namespace vla

#endif  // VLA_COMMON_JOB_SCHEMA_H_

// What the job's Protobuf files say of its keys, for both the JSON Schema and
// the reference page.
#ifndef VLA_CLI_SCHEMA_KEY_DOCS_H_
#define VLA_CLI_SCHEMA_KEY_DOCS_H_

#include <optional>
#include <string>
#include <vector>

#include "common/job/schema.h"

namespace vla {

using Oneof = google::protobuf::OneofDescriptor;

// Texts are single lines, with code between backticks and no other markup.
struct KeyDoc {
  // Empty if the key has no comment. A section without one has the first
  // sentence of its message's.
  std::string meaning;
  // What each choice does, and how the key depends on others.
  std::string details;
  // The kind of value, with its bounds or choices.
  std::string takes;
  // What holds unless the key is given, or nothing.
  std::string default_text;
};

KeyDoc DescribeKey(const Field& field);
std::string DescribeSection(const Section& section);
// "Give one of `steps` or `epochs`."
std::string DescribeChoice(const Oneof& choice);

// The values of an enum field, as a job file spells them.
std::vector<std::string> ChoicesOf(const Field& field);

// The field's declared default, as a job file would spell it.
std::optional<std::string> DeclaredDefault(const Field& field);

std::vector<const Oneof*> OneofsOf(const Section& section);
std::vector<const Field*> FieldsOf(const Oneof& choice);
// Whether one of the alternatives must be given.
bool IsRequired(const Oneof& choice);
// Whether the section is in error when it is empty.
bool HasRequiredKeys(const Section& section);

}  // namespace vla

#endif  // VLA_CLI_SCHEMA_KEY_DOCS_H_

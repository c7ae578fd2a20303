// `errorMessage`, `patternErrorMessage` and `doNotSuggest` are keywords of the
// YAML language server, which other validators ignore.
#include "cli/schema/json_schema.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cli/schema/key_docs.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "proto/job.pb.h"

namespace vla {
namespace {

using Schema = nlohmann::ordered_json;

// An expression for any of the words, in any letter case. JSON Schema's
// expressions take no flags.
std::string AnyCasePattern(const std::vector<std::string>& words,
                           std::string_view underscore = "_") {
  const auto append = [&](std::string* pattern, const std::string& word) {
    for (const char letter : word) {
      if (absl::ascii_islower(letter)) {
        *pattern += {'[', letter, absl::ascii_toupper(letter), ']'};
      } else {
        *pattern += letter == '_' ? underscore : std::string_view(&letter, 1);
      }
    }
  };
  return absl::StrCat("^(", absl::StrJoin(words, "|", append), ")$");
}

// Whole numbers are written without ".0".
Schema JsonNumber(double number) {
  if (number != std::trunc(number)) return number;
  return static_cast<int64_t>(number);
}

Schema RefTo(std::string_view definition) {
  return {{"$ref", absl::StrCat("#/definitions/", definition)}};
}

std::string DefinitionName(const Section& section) {
  return std::string(absl::StripPrefix(
      section.full_name(), absl::StrCat(section.file()->package(), ".")));
}

// The kinds of single values. YAML readers differ in what they take for a
// number, a boolean or a text, whereas vlactl reads each from its letters.
Schema ScalarDefinitions() {
  const std::string number =
      R"(^\s*[-+]?([0-9_]+\.?[0-9_]*|\.[0-9_]+)([eE][-+]?[0-9_]+)?\s*$)";
  // As a list of types, this would have editors offer true and false.
  const Schema text = {{"if", {{"type", {"object", "array"}}}},
                       {"then",
                        {{"type", "string"},
                         {"errorMessage",
                          "Expected a single value. Put text in quotes if it "
                          "has brackets or a colon."}}}};
  return {{"integer",
           {{"type", {"integer", "string", "null"}},
            {"pattern", number},
            {"errorMessage", "Expected a whole number, such as 10000."}}},
          {"number",
           {{"type", {"number", "string", "null"}},
            {"pattern", number},
            {"errorMessage", "Expected a number, such as 0.5 or 1e-4."}}},
          {"boolean",
           {{"type", {"boolean", "string", "integer", "null"}},
            {"pattern", AnyCasePattern({"true", "false", "yes", "no", "on",
                                        "off", "t", "f", "y", "n", "1", "0"})},
            {"minimum", 0},
            {"maximum", 1},
            {"errorMessage", "Expected true or false."}}},
          {"text", text}};
}

Schema NumberSchema(std::string_view kind, const v1::Rule& rule) {
  Schema schema = {{"allOf", {RefTo(kind)}}};
  if (rule.has_min()) schema["minimum"] = JsonNumber(rule.min());
  if (rule.has_above()) schema["exclusiveMinimum"] = JsonNumber(rule.above());
  if (rule.has_max()) schema["maximum"] = JsonNumber(rule.max());
  if (rule.has_below()) schema["exclusiveMaximum"] = JsonNumber(rule.below());
  if (rule.has_divisible_by()) schema["multipleOf"] = rule.divisible_by();
  return schema;
}

Schema TextSchema(const v1::Rule& rule) {
  Schema schema = {{"allOf", {RefTo("text")}}};
  if (!rule.may_be_empty()) schema["minLength"] = 1;
  if (rule.identifier()) {
    schema["pattern"] = "^[A-Za-z0-9_-]*$";
    schema["patternErrorMessage"] = "Use only letters, digits, - and _.";
    schema["maxLength"] = kMaxIdentifierBytes;
  }
  return schema;
}

// Editors offer the first alternative, and accept the second.
Schema ChoiceSchema(const Field& field) {
  const std::vector<std::string> choices = ChoicesOf(field);
  const Schema in_any_case = {
      {"type", {"string", "null"}},
      {"pattern", AnyCasePattern(choices)},
      {"errorMessage",
       absl::StrCat("Expected one of ", absl::StrJoin(choices, ", "), ".")}};
  return {{"anyOf", {Schema{{"enum", choices}}, in_any_case}}};
}

// Of a single key's value, or of an entry of a list.
Schema ValueSchema(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return RefTo(DefinitionName(*field.message_type()));
    case Field::CPPTYPE_BOOL:
      return RefTo("boolean");
    case Field::CPPTYPE_ENUM:
      return ChoiceSchema(field);
    case Field::CPPTYPE_DOUBLE:
      return NumberSchema("number", RuleOf(field));
    case Field::CPPTYPE_STRING:
      return TextSchema(RuleOf(field));
    default:
      return NumberSchema("integer", RuleOf(field));
  }
}

Schema NotNull() { return {{"not", {{"type", "null"}}}}; }

Schema ListSchema(const Field& field) {
  const v1::Rule& rule = RuleOf(field);
  Schema schema = {{"type", {"array", "null"}}, {"items", ValueSchema(field)}};
  if (field.message_type() == nullptr) schema["items"].update(NotNull());
  if (rule.required()) schema["minItems"] = 1;
  if (rule.has_max_count()) schema["maxItems"] = rule.max_count();
  if (rule.has_count()) {
    // An empty list counts as none.
    schema["maxItems"] = rule.count();
    schema["if"] = {{"minItems", 1}};
    schema["then"] = {{"minItems", rule.count()}};
  }
  return schema;
}

// What an editor shows on hovering.
std::string HoverText(const Field& field, const KeyDoc& doc) {
  std::vector<std::string> sentences = {doc.meaning, doc.details};
  if (const Section* section = field.message_type()) {
    const std::string whole = DescribeSection(*section);
    if (whole.starts_with(doc.meaning)) sentences.clear();
    sentences.push_back(whole);
  } else {
    sentences.push_back("Takes: " + doc.takes + ".");
  }
  if (!doc.default_text.empty())
    sentences.push_back("Default: " + doc.default_text + ".");
  std::erase(sentences, "");
  return absl::StrJoin(sentences, " ");
}

Schema KeySchema(const Field& field) {
  Schema schema = Schema::object();
  const KeyDoc doc = DescribeKey(field);
  if (!doc.meaning.empty()) schema["description"] = HoverText(field, doc);
  if (const auto value = DeclaredDefault(field)) {
    const bool text = field.cpp_type() == Field::CPPTYPE_STRING ||
                      field.cpp_type() == Field::CPPTYPE_ENUM;
    schema["default"] = text ? Schema(*value) : Schema::parse(*value);
  }
  schema.update(field.is_repeated() ? ListSchema(field) : ValueSchema(field));
  if (RuleOf(field).required()) schema.update(NotNull());
  return schema;
}

// Holds for a section that has the key. A null value counts as none, but a null
// section as an empty one.
Schema Gives(const Field& field) {
  const std::string name(field.name());
  Schema schema = {{"required", {name}}};
  if (field.message_type() == nullptr) {
    schema["properties"][name] = NotNull();
    schema["properties"][name]["doNotSuggest"] = true;
  }
  return schema;
}

// Holds for a section that lacks the key.
Schema Absent(const Field& field, const std::string& reason) {
  if (field.message_type() && !field.is_repeated()) return false;
  Schema schema = {
      {"type", "null"}, {"doNotSuggest", true}, {"errorMessage", reason}};
  if (field.is_repeated()) {
    schema["type"] = {"null", "array"};
    schema["maxItems"] = 0;
  }
  return schema;
}

// That each alternative excludes the later ones.
void AddExclusions(const Oneof& choice, Schema& conditions) {
  const std::vector<const Field*> fields = FieldsOf(choice);
  for (size_t i = 0; i + 1 < fields.size(); ++i) {
    Schema rivals = Schema::object();
    for (size_t j = i + 1; j < fields.size(); ++j) {
      rivals[std::string(fields[j]->name())] =
          Absent(*fields[j], DescribeChoice(choice));
    }
    conditions.push_back(
        {{"if", Gives(*fields[i])}, {"then", {{"properties", rivals}}}});
  }
}

Schema AnyAlternative(const Oneof& choice) {
  Schema alternatives = Schema::array();
  for (const Field* field : FieldsOf(choice))
    alternatives.push_back(Gives(*field));
  // CompleteSuites() takes that name for the kind.
  if (choice.containing_type() == v1::Suite::descriptor()) {
    alternatives.push_back(
        {{"required", {"name"}},
         {"properties",
          {{"name", {{"const", "validation"}, {"doNotSuggest", true}}}}}});
  }
  return {{"anyOf", alternatives}};
}

// A job trains a model of vlactl's, or else runs a command.
Schema JobKinds() {
  Schema refused = Schema::object();
  for (const Field* field : FieldsOf(*v1::Job::descriptor())) {
    if (std::ranges::count(kKeysOfCommandJobs, field->name()) == 0) {
      refused[std::string(field->name())] =
          Absent(*field, "A job with `command` does not take this key.");
    }
  }
  return {{"if", {{"required", {"command"}}}},
          {"then", {{"properties", refused}}},
          {"else", {{"required", {"model", "data", "train"}}}}};
}

// Which keys the section must have, and may not have together.
Schema Conditions(const Section& section) {
  Schema demands = Schema::object();
  Schema conditions = Schema::array();
  for (const Field* field : FieldsOf(section)) {
    if (RuleOf(*field).required())
      demands["required"].push_back(std::string(field->name()));
  }
  for (const Oneof* choice : OneofsOf(section)) {
    AddExclusions(*choice, conditions);
    if (IsRequired(*choice))
      demands["allOf"].push_back(AnyAlternative(*choice));
  }
  if (&section == v1::Job::descriptor()) demands.update(JobKinds());
  if (!demands.empty()) {
    // A key that seems to be missing may be there in another spelling.
    conditions.push_back(
        {{"if", {{"propertyNames", {{"pattern", "^[a-z0-9_]*$"}}}}},
         {"then", demands}});
  }
  return conditions;
}

Schema SectionSchema(const Section& section) {
  Schema schema = {{"type", "object"}};
  if (&section != v1::Job::descriptor() && !HasRequiredKeys(section))
    schema["type"] = {"object", "null"};
  std::vector<std::string> names;
  for (const Field* field : FieldsOf(section)) {
    names.emplace_back(field->name());
    schema["properties"][names.back()] = KeySchema(*field);
  }
  schema["patternProperties"][AnyCasePattern(names, "[-_]")] = true;
  schema["additionalProperties"] = false;
  if (Schema conditions = Conditions(section); !conditions.empty())
    schema["allOf"] = std::move(conditions);
  return schema;
}

void DefineSectionsUnder(const Section& section, Schema& definitions) {
  for (const Field* field : FieldsOf(section)) {
    const Section* inner = field->message_type();
    if (!inner || definitions.contains(DefinitionName(*inner))) continue;
    definitions[DefinitionName(*inner)] = SectionSchema(*inner);
    DefineSectionsUnder(*inner, definitions);
  }
}

}  // namespace

nlohmann::ordered_json JobJsonSchema() {
  const Section& job = *v1::Job::descriptor();
  Schema schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                   {"$comment", "Written by `vlactl schema`."},
                   {"title", "vlactl job"},
                   {"description", DescribeSection(job)}};
  schema.update(SectionSchema(job));
  Schema definitions = ScalarDefinitions();
  DefineSectionsUnder(job, definitions);
  schema["definitions"] = std::move(definitions);
  return schema;
}

}  // namespace vla

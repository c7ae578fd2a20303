#include "cli/schema/key_docs.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/job/scalar.h"
#include "google/protobuf/descriptor.pb.h"
#include "job_descriptors.h"

namespace vla {
namespace {

using google::protobuf::DescriptorPool;

// The generated code's descriptors have no comments. These do.
class CommentedPool {
 public:
  CommentedPool() {
    google::protobuf::FileDescriptorSet files;
    ABSL_CHECK(files.ParseFromString(kJobDescriptors));
    for (const auto& file : files.file()) ABSL_CHECK(pool_.BuildFile(file));
  }

  static const DescriptorPool& Get() {
    static const absl::NoDestructor<CommentedPool> instance;
    return instance->pool_;
  }

 private:
  DescriptorPool pool_;
};

template <typename Descriptor>
std::string CommentOn(const Descriptor* descriptor) {
  google::protobuf::SourceLocation location;
  if (!descriptor || !descriptor->GetSourceLocation(&location)) return "";
  return absl::StrJoin(
      absl::StrSplit(location.leading_comments, absl::ByAnyChar(" \n"),
                     absl::SkipEmpty()),
      " ");
}

std::string AsCode(std::string_view text) {
  return absl::StrCat("`", text, "`");
}

// "`a`, `b` or `c`".
template <typename Names>
std::string EitherOf(const Names& names) {
  std::string text;
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (name != names.begin()) text += name + 1 == names.end() ? " or " : ", ";
    text += AsCode(*name);
  }
  return text;
}

// 4096, 0.5, 1e9 and 1e-5.
std::string ShortNumber(double number) {
  const bool whole = number == std::trunc(number);
  const bool plain = whole && (number < 1e6 || std::fmod(number, 1e6) != 0);
  if (plain) return std::format("{:.0f}", number);
  return absl::StrReplaceAll(std::format("{}", number),
                             {{"e+0", "e"}, {"e+", "e"}, {"e-0", "e-"}});
}

std::string BoundsText(const v1::Rule& rule) {
  std::string text;
  if (rule.has_min()) text += " from " + ShortNumber(rule.min());
  if (rule.has_above()) text += " above " + ShortNumber(rule.above());
  const std::string comma = text.empty() ? "" : ",";
  if (rule.has_max())
    text +=
        (rule.has_min() ? " to " : comma + " up to ") + ShortNumber(rule.max());
  if (rule.has_below()) text += comma + " below " + ShortNumber(rule.below());
  if (rule.has_divisible_by())
    absl::StrAppend(&text, ", divisible by ", rule.divisible_by());
  return text;
}

std::string ValueText(const Field& field) {
  const v1::Rule& rule = RuleOf(field);
  const std::string plural = field.is_repeated() ? "s" : "";
  switch (field.cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return "section" + plural;
    case Field::CPPTYPE_BOOL:
      return "boolean" + plural;
    case Field::CPPTYPE_ENUM:
      return (field.is_repeated() ? "choices of " : "") +
             EitherOf(ChoicesOf(field));
    case Field::CPPTYPE_DOUBLE:
      return "number" + plural + BoundsText(rule);
    case Field::CPPTYPE_STRING:
      if (rule.path())
        return "path" + plural + (rule.hub() ? " or `hf://`" : "");
      return (rule.identifier() ? "name" : "text") + plural;
    default:
      return "integer" + plural + BoundsText(rule);
  }
}

std::string TakesText(const Field& field) {
  if (!field.is_repeated()) return ValueText(field);
  const v1::Rule& rule = RuleOf(field);
  std::string text = "list of ";
  if (rule.has_count()) absl::StrAppend(&text, rule.count(), " ");
  if (rule.has_max_count())
    absl::StrAppend(&text, "up to ", rule.max_count(), " ");
  return text + ValueText(field);
}

void ExplainChoices(const Field& field, std::vector<std::string>& sentences) {
  const std::vector<std::string> names = ChoicesOf(field);
  int index = 0;
  for (const std::string& name : names) {
    const std::string comment =
        CommentOn(CommentedPool::Get().FindEnumValueByName(
            field.enum_type()->value(index++)->full_name()));
    if (!comment.empty()) sentences.push_back(AsCode(name) + ": " + comment);
  }
}

void ExplainRelations(const Field& field, std::vector<std::string>& sentences) {
  const v1::Rule& rule = RuleOf(field);
  if (rule.has_at_most())
    sentences.push_back("At most " + AsCode(rule.at_most()) + ".");
  if (rule.has_multiple_of())
    sentences.push_back("A multiple of " + AsCode(rule.multiple_of()) + ".");
  if (rule.has_needs()) {
    sentences.push_back(absl::StrCat("Needs ", AsCode(rule.needs().key()),
                                     " to be ", EitherOf(rule.needs().one_of()),
                                     "."));
  }
}

std::string DefaultText(const Field& field) {
  if (RuleOf(field).has_follows()) return AsCode(RuleOf(field).follows());
  const std::optional<std::string> value = DeclaredDefault(field);
  if (!value) return "";
  switch (field.cpp_type()) {
    case Field::CPPTYPE_DOUBLE:
      return ShortNumber(field.default_value_double());
    case Field::CPPTYPE_INT32:
    case Field::CPPTYPE_INT64:
      return *value;
    default:
      return AsCode(*value);
  }
}

}  // namespace

KeyDoc DescribeKey(const Field& field) {
  KeyDoc doc = {.meaning = CommentOn(
                    CommentedPool::Get().FindFieldByName(field.full_name())),
                .details = "",
                .takes = TakesText(field),
                .default_text = DefaultText(field)};
  constexpr std::string_view kMarker = "Default: ";
  if (const size_t at = doc.meaning.rfind(kMarker); at != std::string::npos) {
    doc.default_text =
        absl::StripSuffix(doc.meaning.substr(at + kMarker.size()), ".");
    doc.meaning.resize(at);
    absl::StripTrailingAsciiWhitespace(&doc.meaning);
  }
  if (doc.meaning.empty() && field.message_type()) {
    doc.meaning = DescribeSection(*field.message_type());
    if (const size_t end = doc.meaning.find(". "); end != std::string::npos)
      doc.meaning.resize(end + 1);
  }
  std::vector<std::string> sentences;
  ExplainChoices(field, sentences);
  ExplainRelations(field, sentences);
  doc.details = absl::StrJoin(sentences, " ");
  return doc;
}

std::string DescribeSection(const Section& section) {
  return CommentOn(
      CommentedPool::Get().FindMessageTypeByName(section.full_name()));
}

std::string DescribeChoice(const Oneof& choice) {
  std::vector<std::string_view> names;
  for (const Field* field : FieldsOf(choice)) names.push_back(field->name());
  return absl::StrCat(
      IsRequired(choice) ? "Give one of " : "Give at most one of ",
      EitherOf(names), ".");
}

std::vector<std::string> ChoicesOf(const Field& field) {
  const auto* type = field.enum_type();
  std::vector<std::string> names;
  for (int i = 0; type && i < type->value_count(); ++i)
    names.push_back(absl::AsciiStrToLower(type->value(i)->name()));
  return names;
}

std::optional<std::string> DeclaredDefault(const Field& field) {
  if (!field.has_default_value()) return std::nullopt;
  return ScalarText(
      *google::protobuf::MessageFactory::generated_factory()->GetPrototype(
          field.containing_type()),
      field);
}

std::vector<const Oneof*> OneofsOf(const Section& section) {
  std::vector<const Oneof*> choices(section.real_oneof_decl_count());
  for (int i = 0; i < section.real_oneof_decl_count(); ++i)
    choices[i] = section.real_oneof_decl(i);
  return choices;
}

std::vector<const Field*> FieldsOf(const Oneof& choice) {
  std::vector<const Field*> fields(choice.field_count());
  for (int i = 0; i < choice.field_count(); ++i) fields[i] = choice.field(i);
  return fields;
}

bool IsRequired(const Oneof& choice) {
  return choice.options().GetExtension(v1::required_choice);
}

bool HasRequiredKeys(const Section& section) {
  return std::ranges::any_of(
             FieldsOf(section),
             [](const Field* field) { return RuleOf(*field).required(); }) ||
         std::ranges::any_of(OneofsOf(section), [](const Oneof* choice) {
           return IsRequired(*choice);
         });
}

}  // namespace vla

#include "common/job/differences.h"

#include <algorithm>
#include <cstdint>
#include <format>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/job/scalar.h"
#include "common/job/schema.h"

namespace vla {
namespace {

using SettingValue = nlohmann::ordered_json;
// The same section of each job, or null where a job lacks it.
using SameSections = std::vector<const Message*>;

int EntryCount(const Message* section, const Field& field) {
  if (section == nullptr) return 0;
  const auto& reflection = *section->GetReflection();
  if (field.is_repeated()) return reflection.FieldSize(*section, &field);
  return reflection.HasField(*section, &field) ? 1 : 0;
}

SettingValue EntryValue(const Message& section, const Field& field, int index) {
  std::string text = ScalarText(section, field, index);
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
    case Field::CPPTYPE_INT64:
      return std::stoll(text);
    case Field::CPPTYPE_DOUBLE:
      return *ScalarNumber(section, field, index);
    case Field::CPPTYPE_BOOL:
      return text == "true";
    default:
      return text;
  }
}

SettingValue WholeValue(const Message* section, const Field& field) {
  const int count = EntryCount(section, field);
  if (count == 0) return nullptr;
  if (!field.is_repeated()) return EntryValue(*section, field, 0);
  SettingValue list = SettingValue::array();
  for (int i = 0; i < count; ++i)
    list.push_back(EntryValue(*section, field, i));
  return list;
}

bool TellsApart(const Difference& setting) {
  if (setting.key == "name" || setting.key == "group") return false;
  std::vector<SettingValue> settled = setting.values;
  if (setting.key == "resources.device") std::erase(settled, "auto");
  if (setting.key == "resources.threads") std::erase(settled, nullptr);
  return std::ranges::adjacent_find(settled, std::not_equal_to()) !=
         settled.end();
}

// Lists of texts that have one length, such as the arguments of a command, are
// compared entry by entry. REQUIRES: there is a value.
std::vector<Difference> PartsOf(const Difference& setting) {
  const auto lines_up = [&](const SettingValue& value) {
    return value.is_array() && value[0].is_string() &&
           value.size() == setting.values[0].size();
  };
  if (!std::ranges::all_of(setting.values, lines_up)) return {setting};
  std::vector<Difference> entries(setting.values[0].size());
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].key = absl::StrCat(setting.key, ".", i);
    for (const SettingValue& list : setting.values)
      entries[i].values.push_back(list[i]);
  }
  return entries;
}

SameSections InnerSections(const SameSections& sections, const Field& field,
                           int index) {
  SameSections inner;
  for (const Message* section : sections) {
    if (index >= EntryCount(section, field)) {
      inner.push_back(nullptr);
      continue;
    }
    const auto& reflection = *section->GetReflection();
    inner.push_back(
        field.is_repeated()
            ? &reflection.GetRepeatedMessage(*section, &field, index)
            : &reflection.GetMessage(*section, &field));
  }
  return inner;
}

void AddDifferences(const Section& schema, const std::string& section_key,
                    const SameSections& sections,
                    std::vector<Difference>& differences) {
  for (const Field* field : FieldsOf(schema)) {
    const std::string key = JoinKey(section_key, field->name());
    if (field->message_type() == nullptr) {
      Difference setting = {key, {}};
      for (const Message* section : sections)
        setting.values.push_back(WholeValue(section, *field));
      if (!TellsApart(setting)) continue;
      for (Difference& part : PartsOf(setting)) {
        if (TellsApart(part)) differences.push_back(std::move(part));
      }
      continue;
    }
    int count = 0;
    for (const Message* section : sections)
      count = std::max(count, EntryCount(section, *field));
    for (int i = 0; i < count; ++i) {
      AddDifferences(*field->message_type(),
                     field->is_repeated() ? absl::StrCat(key, ".", i) : key,
                     InnerSections(sections, *field, i), differences);
    }
  }
}

std::string ShortKey(const std::string& key,
                     std::span<const std::string> keys) {
  for (size_t dot = key.rfind('.'); dot != std::string::npos && dot > 0;
       dot = key.rfind('.', dot - 1)) {
    const std::string ending = key.substr(dot);
    const auto has_ending = [&](const std::string& other) {
      return absl::StrCat(".", other).ends_with(ending);
    };
    if (ending.size() > 1 && !absl::ascii_isdigit(ending[1]) &&
        std::ranges::count_if(keys, has_ending) == 1)
      return ending.substr(1);
  }
  return key;
}

}  // namespace

std::vector<Difference> DifferingSettings(std::span<const v1::Job> jobs) {
  SameSections sections;
  for (const v1::Job& job : jobs) sections.push_back(&job);
  std::vector<Difference> differences;
  AddDifferences(*v1::Job::descriptor(), "", sections, differences);
  return differences;
}

std::string SettingText(const nlohmann::ordered_json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return std::format("{}", value.get<double>());
  if (!value.is_array()) return value.dump();
  std::vector<std::string> entries;
  for (const SettingValue& entry : value) entries.push_back(SettingText(entry));
  return absl::StrCat("[", absl::StrJoin(entries, ", "), "]");
}

std::vector<std::string> ShortKeys(std::span<const std::string> keys) {
  std::vector<std::string> endings;
  for (const std::string& key : keys) endings.push_back(ShortKey(key, keys));
  return endings;
}

}  // namespace vla

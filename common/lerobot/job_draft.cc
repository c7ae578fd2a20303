#include "common/lerobot/job_draft.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"
#include "common/job/job_file.h"
#include "common/job/schema.h"

namespace vla {
namespace {

using Json = JobDraft::Json;

// JSON's values are YAML's too.
std::string OnOneLine(const Json& value) {
  if (!value.is_array()) return value.dump();
  return absl::StrCat("[",
                      absl::StrJoin(value, ", ",
                                    [](std::string* out, const Json& entry) {
                                      *out += OnOneLine(entry);
                                    }),
                      "]");
}

// The first line starts with `first`, and the others with as many spaces.
void AppendSection(const Json& section, std::string first, std::string& text) {
  const std::string indent(first.size(), ' ');
  for (const auto& [key, value] : section.items()) {
    absl::StrAppend(&text, std::exchange(first, indent), key, ":");
    if (value.is_object() && !value.empty()) {
      text += "\n";
      AppendSection(value, indent + "  ", text);
    } else if (value.is_array() && !value.empty() && value[0].is_object()) {
      text += "\n";
      for (const Json& entry : value)
        AppendSection(entry, indent + "  - ", text);
    } else {
      absl::StrAppend(&text, " ", OnOneLine(value), "\n");
    }
  }
}

}  // namespace

const Json& JobDraft::Peek(const std::string& key) const {
  static const Json* const null = new Json();
  const Json* value = &source_;
  for (const std::string_view name : absl::StrSplit(key, '.')) {
    const auto found = value->find(name);
    if (found == value->end()) return *null;
    value = &*found;
  }
  return *value;
}

const Json& JobDraft::Take(const std::string& key) {
  taken_.insert(key);
  return Peek(key);
}

void JobDraft::Leave(const std::string& key, const std::string& why) {
  reasons_[key] = why;
}

void JobDraft::Set(const std::string& setting, const Json& value) {
  if (!value.is_null())
    job_[Json::json_pointer("/" + absl::StrReplaceAll(setting, {{".", "/"}}))] =
        value;
}

absl::Status JobDraft::Check() const {
  std::vector<std::string> sections;
  std::vector<std::pair<std::string, std::string>> origins;
  for (const auto& [key, value] : job_.items()) {
    sections.push_back(absl::StrCat(key, "=", value.dump()));
    origins.emplace_back(absl::StrCat("--set ", Quoted(sections.back()), ": "),
                         "");
  }
  const absl::Status status =
      ReviseJob({}, sections, fs::current_path()).status();
  return {status.code(), absl::StrReplaceAll(status.message(), origins)};
}

std::string JobDraft::Yaml() const {
  std::string text;
  for (const Field* field : FieldsOf(*v1::Job::descriptor())) {
    const auto found = job_.find(field->name());
    if (found == job_.end()) continue;
    text += "\n";
    AppendSection({{field->name(), *found}}, "", text);
  }
  return text;
}

void JobDraft::List(const std::string& key, const Json& value,
                    std::vector<std::string>& lines) const {
  const auto reason = reasons_.find(key);
  const bool explained = reason != reasons_.end();
  if (!explained && (taken_.contains(key) || value.empty() || value == false))
    return;
  if (value.is_object() && !explained) {
    for (const auto& [name, member] : value.items())
      List(JoinKey(key, name), member, lines);
    return;
  }
  constexpr size_t kLongestValue = 100;
  const std::string shown = OnOneLine(value);
  lines.push_back(Printable(absl::StrCat(
      key,
      value.is_object() || shown.size() > kLongestValue ? "" : " = " + shown,
      ": ", explained ? reason->second : "vlactl has no such setting")));
}

std::vector<std::string> JobDraft::LeftOut() const {
  std::vector<std::string> lines;
  List("", source_, lines);
  return lines;
}

}  // namespace vla

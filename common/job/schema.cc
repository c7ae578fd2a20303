#include "common/job/schema.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/job/scalar.h"
#include "proto/job.pb.h"

namespace vla {
namespace {

std::string Canonical(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"-", "_"}});
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(
          row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// From 0 to 1. "learning_rate" is near "lr", and "num_steps" near "steps".
double Distance(std::string_view typed, std::string_view valid) {
  std::string initials;
  for (size_t i = 0; i < typed.size(); ++i) {
    if (i == 0 || typed[i - 1] == '_') initials += typed[i];
  }
  if (initials == valid) return 0;
  const double distance =
      static_cast<double>(EditDistance(typed, valid)) /
      static_cast<double>(std::max(typed.size(), valid.size()));
  const bool nested =
      absl::StrContains(typed, valid) || absl::StrContains(valid, typed);
  return nested ? distance / 2 : distance;
}

void CollectKeys(const Section& section, const std::string& prefix,
                 std::vector<std::string>& keys) {
  for (const Field* field : FieldsOf(section)) {
    const std::string key = JoinKey(prefix, field->name());
    if (field->message_type() == nullptr) {
      keys.push_back(key);
    } else {
      CollectKeys(*field->message_type(),
                  field->is_repeated() ? JoinKey(key, "N") : key, keys);
    }
  }
}

}  // namespace

std::vector<const Field*> FieldsOf(const Section& section) {
  std::vector<const Field*> fields(section.field_count());
  for (int i = 0; i < section.field_count(); ++i) fields[i] = section.field(i);
  return fields;
}

const v1::Rule& RuleOf(const Field& field) {
  return field.options().GetExtension(v1::rule);
}

std::string JoinKey(std::string_view section, std::string_view name) {
  return absl::StrCat(section, section.empty() ? "" : ".", name);
}

const Field* FindField(const Section& section, std::string_view name) {
  return section.FindFieldByName(Canonical(name));
}

std::string NearestKey(const Section& section, std::string_view section_key,
                       std::string_view name) {
  const std::string typed = Canonical(name.substr(0, 100));
  const auto distance = [&](const Field* field) {
    return Distance(typed, field->name());
  };
  const Field* nearest = std::ranges::min(FieldsOf(section), {}, distance);
  constexpr double kTypingSlip = 0.2;
  const bool in_job = !section_key.empty() || &section == v1::Job::descriptor();
  if (in_job && distance(nearest) > kTypingSlip) {
    std::vector<std::string> keys = AllKeys();
    std::ranges::stable_partition(keys, [&](const std::string& key) {
      return key.starts_with(section_key);
    });
    const std::string whole_name = absl::StrCat(".", typed, ".");
    for (const std::string& key : keys) {
      const size_t start = absl::StrCat(".", key, ".").find(whole_name);
      if (start != std::string::npos)
        return key.substr(0, start + typed.size());
    }
  }
  return JoinKey(section_key, nearest->name());
}

std::vector<std::string> AllKeys() {
  std::vector<std::string> keys;
  CollectKeys(*v1::Job::descriptor(), "", keys);
  return keys;
}

std::map<std::string, std::string> SettingsOf(const Message& job) {
  std::map<std::string, std::string> settings;
  std::vector<std::pair<std::string, const Message*>> sections = {{"", &job}};
  while (!sections.empty()) {
    const auto [section_key, message] = sections.back();
    sections.pop_back();
    const auto& reflection = *message->GetReflection();
    std::vector<const Field*> fields;
    reflection.ListFields(*message, &fields);
    for (const Field* field : fields) {
      const bool list = field->is_repeated();
      for (int i = 0; i < (list ? reflection.FieldSize(*message, field) : 1);
           ++i) {
        const std::string key =
            absl::StrCat(JoinKey(section_key, field->name()),
                         list ? absl::StrCat(".", i) : "");
        if (field->message_type() == nullptr) {
          settings[key] = ScalarText(*message, *field, i);
        } else {
          sections.emplace_back(
              key, list ? &reflection.GetRepeatedMessage(*message, field, i)
                        : &reflection.GetMessage(*message, field));
        }
      }
    }
  }
  return settings;
}

}  // namespace vla

#include "common/job/command.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "re2/re2.h"

namespace vla {
namespace {

// As the schema has it for any text.
constexpr size_t kMaxVariableBytes = 4096;

using Texts = google::protobuf::RepeatedPtrField<std::string>;

void CheckPlaceholders(const Texts& texts, const std::string& key,
                       const Placeholders& values,
                       std::vector<Problem>& problems) {
  for (int i = 0; i < texts.size(); ++i) {
    if (const auto filled = FillIn(texts[i], values); !filled.ok()) {
      problems.push_back(
          {absl::StrCat(key, ".", i), std::string(filled.status().message())});
    }
  }
}

void CheckProgram(const Texts& words, const std::string& key,
                  std::vector<Problem>& problems) {
  if (words.empty()) return;
  if (words[0].empty()) {
    problems.push_back({key + ".0", "must name a program"});
  } else if (words.size() == 1 && words[0].find(' ') < words[0].find('/')) {
    problems.push_back({key,
                        "no shell splits it; make each word an entry, as in "
                        "[python, train.py]"});
  }
}

// Returns the names of their groups.
std::set<std::string> CheckPatterns(const Texts& patterns,
                                    std::vector<Problem>& problems) {
  std::set<std::string> names;
  for (int i = 0; i < patterns.size(); ++i) {
    const std::string key = absl::StrCat("command.patterns.", i);
    const RE2 pattern(patterns[i], RE2::Quiet);
    if (!pattern.ok()) {
      problems.push_back(
          {key, absl::StrCat("is no RE2 expression (", pattern.error(),
                             "); in YAML, put it in single quotes")});
    } else if (pattern.NamedCapturingGroups().empty()) {
      problems.push_back(
          {key, R"(picks nothing; name a group, as in (?P<loss>\S+))"});
    }
    for (const auto& [name, index] : pattern.NamedCapturingGroups())
      names.insert(absl::AsciiStrToLower(name));
  }
  return names;
}

void CheckLog(const v1::CommandSettings& command, Placeholders values,
              std::vector<Problem>& problems) {
  const size_t earlier_problems = problems.size();
  std::set<std::string> names = CheckPatterns(command.patterns(), problems);
  if (problems.size() > earlier_problems) return;
  const bool saves =
      names.erase(kCheckpointName) + names.erase(kSavingName) > 0;
  const bool counts = names.erase(kStepName) > 0;
  if (command.has_log_every_steps() && names.empty()) {
    problems.push_back({"command.log_every_steps",
                        "needs a pattern that picks a metric; add one, or "
                        "remove this key"});
  } else if (!counts && !command.has_log_every_steps() &&
             (!names.empty() || (saves && !command.has_checkpoint_path()))) {
    problems.push_back({"command.patterns",
                        R"(none gives the step; add a group (?P<step>\d+), or )"
                        "command.log_every_steps"});
  }
  if (!command.has_checkpoint_path()) return;
  values[kStepName] = "";
  if (const auto filled = FillIn(command.checkpoint_path(), values);
      !filled.ok()) {
    problems.push_back(
        {"command.checkpoint_path", std::string(filled.status().message())});
  } else if (!saves) {
    problems.push_back({"command.checkpoint_path",
                        "needs a pattern with a group named checkpoint or "
                        "saving; add one, or remove this key"});
  }
}

}  // namespace

Placeholders PlaceholdersOf(const v1::Job& job, const CommandFacts& facts) {
  Placeholders values = {
      {"attempt", absl::StrCat(facts.attempt)},
      {"checkpoint", facts.checkpoint},
      {"checkpoint_step", absl::StrCat(facts.checkpoint_step)},
      {"device",
       job.resources().device() == v1::Resources::CUDA ? "cuda" : "cpu"},
      {"job_dir", facts.job_dir},
      {"job_id", facts.job_id},
      {"rank", absl::StrCat(facts.rank)},
      {"ranks", absl::StrCat(facts.ranks)}};
  if (job.command().has_steps())
    values["steps"] = absl::StrCat(job.command().steps());
  return values;
}

absl::StatusOr<std::string> FillIn(std::string_view text,
                                   const Placeholders& values) {
  static const LazyRE2 next = {
      R"((?s)(.*?)(?:(\$\{)|\{(\{[A-Za-z_]+(?::0\d\d?)?\})\}|)"
      R"(\{([A-Za-z_]+)(?::0(\d\d?))?\}))"};
  std::string filled;
  std::string before;
  std::string variable;
  std::string escaped;
  std::string name;
  std::optional<size_t> width;
  while (
      RE2::Consume(&text, *next, &before, &variable, &escaped, &name, &width)) {
    absl::StrAppend(&filled, before, variable, escaped);
    if (name.empty()) continue;
    const auto found = values.find(absl::AsciiStrToLower(name));
    if (found == values.end()) {
      return absl::InvalidArgumentError(
          name == "steps"
              ? "has {steps}, so set command.steps"
              : absl::StrCat("{", name, "} is no placeholder; use one of ",
                             absl::StrJoin(std::views::keys(values), ", "),
                             ", or write {{", name, "}} for the very text"));
    }
    const std::string& value = found->second;
    filled.append(std::max(width.value_or(0), value.size()) - value.size(), '0')
        .append(value);
  }
  return filled.append(text);
}

absl::Status RequireModel(const v1::Job& job, std::string_view action) {
  if (!job.has_command()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the job ", Quoted(job.name()),
                   " runs a command, and only one with a `model` can ", action,
                   "; use the trainer's own tools"));
}

void InheritPath(v1::Job& job) {
  const char* path = std::getenv("PATH");
  if (path == nullptr || !job.has_command()) return;
  const std::string entry = absl::StrCat("PATH=", path);
  if (entry.size() <= kMaxVariableBytes &&
      std::ranges::none_of(job.command().env(), [](const std::string& own) {
        return own.starts_with("PATH=");
      })) {
    job.mutable_command()->add_env(entry);
  }
}

std::vector<std::string> ClearModelKeys(v1::Job& job) {
  std::vector<const Field*> fields;
  v1::Job::GetReflection()->ListFields(job, &fields);
  std::vector<std::string> keys;
  for (const Field* field : fields) {
    if (std::ranges::count(kKeysOfCommandJobs, field->name()) > 0) continue;
    keys.emplace_back(field->name());
    v1::Job::GetReflection()->ClearField(&job, field);
  }
  return keys;
}

void CheckCommand(const v1::Job& job, std::vector<Problem>& problems) {
  const v1::CommandSettings& command = job.command();
  const Placeholders values = PlaceholdersOf(job, {});
  if (!command.has_working_dir())
    problems.push_back({"command.working_dir", "is missing; add it"});
  CheckProgram(command.run(), "command.run", problems);
  CheckProgram(command.resume(), "command.resume", problems);
  CheckPlaceholders(command.run(), "command.run", values, problems);
  CheckPlaceholders(command.resume(), "command.resume", values, problems);
  CheckPlaceholders(command.env(), "command.env", values, problems);
  static const LazyRE2 assignment = {R"(^[A-Za-z_]\w*=)"};
  for (int i = 0; i < command.env_size(); ++i) {
    if (!RE2::PartialMatch(command.env(i), *assignment)) {
      problems.push_back({absl::StrCat("command.env.", i),
                          "must be NAME=VALUE, such as HF_HUB_OFFLINE=1"});
    }
  }
  CheckLog(command, values, problems);
}

}  // namespace vla

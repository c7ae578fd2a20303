#include "worker/command/statement.h"

#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr double kMaxStep = 1e15;

// Names with a meaning have it in any letter case.
std::string KnownName(const std::string& name) {
  std::string lower = absl::AsciiStrToLower(name);
  for (const char* known : {kStepName, kCheckpointName, kSavingName, "epoch",
                            "loss", "grad_norm", "lr"}) {
    if (lower == known) return lower;
  }
  return name;
}

bool NamesCheckpoint(const std::string& name) {
  return name == kCheckpointName || name == kSavingName;
}

absl::Status TakeNumber(const std::string& name, double number,
                        Statement& statement) {
  if (name != kStepName) {
    statement.metrics[name] = number;
  } else if (number >= 0 && number <= kMaxStep &&
             number == std::floor(number)) {
    statement.step = static_cast<int64_t>(number);
  } else {
    return absl::InvalidArgumentError("the step must be a whole number");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Statement> ReadReportLine(std::string_view line) {
  VLA_ASSIGN_OR_RETURN(const nlohmann::ordered_json report,
                       ParseJsonObject(line));
  Statement statement;
  for (const auto& [key, value] : report.items()) {
    const std::string name = KnownName(key);
    if (NamesCheckpoint(name) && value.is_string()) {
      statement.checkpoint = value;
      statement.saving = name == kSavingName;
    } else if (NamesCheckpoint(name)) {
      return absl::InvalidArgumentError(Quoted(key) + " must be a path");
    } else if (value.is_number() || value.is_null()) {
      VLA_RETURN_IF_ERROR(
          TakeNumber(name,
                     value.is_null() ? std::numeric_limits<double>::quiet_NaN()
                                     : value.get<double>(),
                     statement));
    } else if (name == kStepName) {
      return absl::InvalidArgumentError(Quoted(key) + " must be a number");
    } else {
      statement.ignored_key = key;
    }
  }
  return statement;
}

LogPatterns::LogPatterns(const v1::CommandSettings& command,
                         Placeholders placeholders, int64_t step)
    : checkpoint_path_(command.checkpoint_path()),
      placeholders_(std::move(placeholders)),
      every_steps_(command.log_every_steps()),
      counted_step_(step) {
  for (const std::string& pattern : command.patterns())
    patterns_.emplace_back(pattern);
}

absl::StatusOr<std::optional<Statement>> LogPatterns::Read(
    std::string_view line) {
  std::map<std::string, std::string_view> picked;
  for (const RE2& pattern : patterns_) {
    const int count = pattern.NumberOfCapturingGroups() + 1;
    std::vector<std::string_view> groups(count);
    if (!pattern.Match(line, 0, line.size(), RE2::UNANCHORED, groups.data(),
                       count))
      continue;
    for (const auto& [name, index] : pattern.NamedCapturingGroups()) {
      if (!groups[index].empty()) picked[KnownName(name)] = groups[index];
    }
  }
  if (picked.empty()) return std::nullopt;
  // Before anything can fail, so that one bad line does not shift all others.
  const bool counts = every_steps_ > 0 && !picked.contains(kStepName) &&
                      !picked.contains(kCheckpointName) &&
                      !picked.contains(kSavingName);
  Statement statement;
  if (counts) {
    counted_step_ += every_steps_ - counted_step_ % every_steps_;
    statement.step = counted_step_;
  }
  for (const auto& [name, text] : picked)
    VLA_RETURN_IF_ERROR(Take(name, text, statement));
  return statement;
}

absl::Status LogPatterns::Take(const std::string& name, std::string_view text,
                               Statement& statement) {
  if (NamesCheckpoint(name)) {
    statement.saving = name == kSavingName;
    statement.checkpoint = text;
    if (checkpoint_path_.empty()) return absl::OkStatus();
    VLA_RETURN_IF_ERROR(Take(kStepName, text, statement));
    placeholders_[kStepName] = absl::StrCat(*statement.step);
    VLA_ASSIGN_OR_RETURN(statement.checkpoint,
                         FillIn(checkpoint_path_, placeholders_));
    return absl::OkStatus();
  }
  double number = 0;
  if (absl::SimpleAtod(text, &number))
    return TakeNumber(name, number, statement);
  return absl::InvalidArgumentError(absl::StrCat(
      "its ", name, " is ", Quoted(text), ", which is no number; ",
      name == kStepName ? "for a log that rounds its steps, set "
                          "command.log_every_steps in place of that group"
                        : "narrow that group of command.patterns"));
}

}  // namespace vla

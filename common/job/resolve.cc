#include "common/job/resolve.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/job/bounds.h"
#include "common/job/command.h"
#include "common/job/datasets.h"
#include "common/job/hub_path.h"
#include "common/job/pretrained.h"
#include "common/job/scalar.h"
#include "common/job/suites.h"
#include "utf8_validity.h"

namespace vla {
namespace {

constexpr size_t kMaxTextBytes = 4096;
constexpr size_t kMaxNameBytes = 200;
// A job goes to its ranks in one datagram.
constexpr size_t kMaxJobBytes = 64 << 10;

const Field& Sibling(const Field& field, const std::string& name) {
  return *field.containing_type()->FindFieldByName(name);
}

// How many values the field holds.
int SizeOf(const Message& message, const Field& field) {
  const auto& reflection = *message.GetReflection();
  if (field.is_repeated()) return reflection.FieldSize(message, &field);
  return reflection.HasField(message, &field) ? 1 : 0;
}

void FillDefaults(Message& message) {
  const auto& reflection = *message.GetReflection();
  for (const Field* field : FieldsOf(*message.GetDescriptor())) {
    const int size = SizeOf(message, *field);
    const auto* choice = field->real_containing_oneof();
    if (field->is_repeated()) {
      for (int i = 0; i < size && field->message_type(); ++i) {
        FillDefaults(*reflection.MutableRepeatedMessage(&message, field, i));
      }
    } else if (field->message_type()) {
      if (size > 0 || (!choice && !RuleOf(*field).absent_by_default())) {
        FillDefaults(*reflection.MutableMessage(&message, field));
      }
    } else if (size == 0 && !(choice && reflection.HasOneof(message, choice))) {
      const v1::Rule& rule = RuleOf(*field);
      if (!field->has_default_value() && !rule.has_follows()) continue;
      const Field& source =
          rule.has_follows() ? Sibling(*field, rule.follows()) : *field;
      ABSL_CHECK_OK(SetScalar(message, *field, 0, ScalarText(message, source)));
    }
  }
}

// Each Check returns what is wrong, or nothing.

std::string CheckText(const std::string& text, const v1::Rule& rule) {
  if (text.empty()) return rule.may_be_empty() ? "" : "must not be empty";
  if (text.size() > kMaxTextBytes) {
    return absl::StrCat("must have at most ", kMaxTextBytes, " bytes");
  }
  if (!utf8_range::IsStructurallyValid(text) || absl::StrContains(text, '\0')) {
    return "is not plain UTF-8 text; save the file as UTF-8";
  }
  if (rule.path() && !text.starts_with('/')) {
    if (!absl::StrContains(text, "://")) return "must be an absolute path";
    if (!rule.hub()) return "must be a local path";
    return std::string(HubPath::Parse(text, rule.holds()).status().message());
  }
  if (rule.identifier() && !IsIdentifier(text)) {
    return absl::StrCat("must have only letters, digits, - and _, and at most ",
                        kMaxIdentifierBytes, " of them");
  }
  return "";
}

std::string CheckValues(const Message& message, const Field& field) {
  const v1::Rule& rule = RuleOf(field);
  const int size = SizeOf(message, field);
  if (size == 0) return rule.required() ? "is missing; add it" : "";
  if (rule.has_count() && size != rule.count()) {
    return absl::StrCat("must be a list of ", Counted(rule.count(), "value"),
                        ", not of ", size);
  }
  if (rule.has_max_count() && size > rule.max_count()) {
    return absl::StrCat("has ", size, " entries, and the limit is ",
                        rule.max_count());
  }
  std::string problem;
  for (int i = 0; i < size && problem.empty(); ++i) {
    if (field.cpp_type() == Field::CPPTYPE_STRING) {
      problem = CheckText(ScalarText(message, field, i), rule);
    } else if (const auto number = ScalarNumber(message, field, i)) {
      problem = CheckBounds(*number, rule);
    }
  }
  return problem;
}

std::string CheckRelations(const Message& message, const Field& field) {
  if (SizeOf(message, field) == 0) return "";
  const v1::Rule& rule = RuleOf(field);
  const double value = ScalarNumber(message, field).value_or(0);
  const auto number = [&](const std::string& name) {
    return ScalarNumber(message, Sibling(field, name)).value_or(0);
  };
  const auto must_be = [&](std::string_view relation, const std::string& name) {
    return absl::StrFormat("must be %s %s (%.10g), not %.10g", relation, name,
                           number(name), value);
  };
  if (rule.has_at_most() && value > number(rule.at_most())) {
    return must_be("at most", rule.at_most());
  }
  if (rule.has_multiple_of() &&
      std::fmod(value, number(rule.multiple_of())) != 0) {
    return must_be("a multiple of", rule.multiple_of());
  }
  if (rule.has_needs() && ScalarText(message, field) != "false") {
    const auto& allowed = rule.needs().one_of();
    const std::string other =
        ScalarText(message, Sibling(field, rule.needs().key()));
    if (std::ranges::find(allowed, other) == allowed.end()) {
      return absl::StrCat("needs ", rule.needs().key(), " to be ",
                          absl::StrJoin(allowed, " or "), ", but that is ",
                          other, "; change it, or remove this key");
    }
  }
  return "";
}

void CheckChoices(const Message& message, const std::string& key,
                  std::vector<Problem>& problems) {
  const Section& section = *message.GetDescriptor();
  for (int i = 0; i < section.real_oneof_decl_count(); ++i) {
    const auto& choice = *section.real_oneof_decl(i);
    if (!choice.options().GetExtension(v1::required_choice) ||
        message.GetReflection()->HasOneof(message, &choice)) {
      continue;
    }
    std::vector<std::string> keys(choice.field_count());
    for (int j = 0; j < choice.field_count(); ++j) {
      keys[j] = JoinKey(key, choice.field(j)->name());
    }
    problems.push_back({key, absl::StrCat("has no ", choice.name(), "; add ",
                                          absl::StrJoin(keys, " or "))});
  }
}

void CheckSection(const Message& message, const std::string& key,
                  std::vector<Problem>& problems) {
  const auto& reflection = *message.GetReflection();
  const std::vector<const Field*> fields = FieldsOf(*message.GetDescriptor());
  const size_t earlier_problems = problems.size();
  for (const auto check : {CheckValues, CheckRelations}) {
    // Relations to a value that is itself wrong would only confuse.
    if (problems.size() > earlier_problems) break;
    for (const Field* field : fields) {
      if (std::string text = check(message, *field); !text.empty()) {
        problems.push_back({JoinKey(key, field->name()), std::move(text)});
      }
    }
  }
  CheckChoices(message, key, problems);
  if (!reflection.GetUnknownFields(message).empty()) {
    problems.push_back({key.empty() ? "job" : key,
                        "has a setting that this release does not know; run "
                        "the same release everywhere"});
  }
  for (const Field* field : fields) {
    const std::string field_key = JoinKey(key, field->name());
    for (int i = 0; field->message_type() && i < SizeOf(message, *field); ++i) {
      if (field->is_repeated()) {
        CheckSection(reflection.GetRepeatedMessage(message, field, i),
                     absl::StrCat(field_key, ".", i), problems);
      } else {
        CheckSection(reflection.GetMessage(message, field), field_key,
                     problems);
      }
    }
  }
}

void CheckResources(const v1::Resources& resources,
                    std::vector<Problem>& problems) {
  const std::string ranks =
      absl::StrCat("resources.ranks (", resources.ranks(), ")");
  if (resources.min_ranks() > resources.ranks())
    problems.push_back({"resources.min_ranks", "must be at most " + ranks});
  if (resources.has_max_ranks() && resources.max_ranks() < resources.ranks()) {
    problems.push_back(
        {"resources.max_ranks", "must be at least min_ranks and " + ranks});
  }
  if (resources.has_min_gpu_memory_gb() &&
      resources.device() == v1::Resources::CPU) {
    problems.push_back(
        {"resources.min_gpu_memory_gb",
         "needs GPUs, but resources.device is cpu; remove one of them"});
  }
}

void CheckAcrossSections(const v1::Job& job, std::vector<Problem>& problems) {
  if (job.name().size() > kMaxNameBytes) {
    problems.push_back(
        {"name", absl::StrCat("must have at most ", kMaxNameBytes, " bytes")});
  }
  const v1::ScheduleSettings& schedule = job.train().schedule();
  if (const double lr = job.train().optimizer().lr(); schedule.min_lr() > lr) {
    problems.push_back(
        {"train.schedule.min_lr",
         absl::StrCat("must be at most train.optimizer.lr (", lr, ")")});
  }
  if (schedule.has_decay_steps() &&
      schedule.decay_steps() <= schedule.warmup_steps()) {
    problems.push_back({"train.schedule.decay_steps",
                        "counts from the start of the run, so must be above "
                        "warmup_steps"});
  }
  if (schedule.has_decay_epochs() &&
      schedule.decay_epochs() <= schedule.warmup_epochs()) {
    problems.push_back({"train.schedule.decay_epochs",
                        "counts from the start of the run, so must be above "
                        "warmup_epochs"});
  }
}

}  // namespace

v1::Job WithDefaults(v1::Job job) {
  if (!job.has_name()) job.set_name("job");
  if (!job.resources().has_ranks() && job.resources().has_min_ranks())
    job.mutable_resources()->set_ranks(job.resources().min_ranks());
  if (job.has_command()) {
    const bool watched = job.has_stall_seconds();
    FillDefaults(job);
    ClearModelKeys(job);
    if (!watched) job.clear_stall_seconds();
    return job;
  }
  CompleteDatasets(job);
  CompleteSuites(job);
  FillDefaults(job);
  v1::TrainSettings& train = *job.mutable_train();
  if (train.optimizer().betas().empty()) {
    train.mutable_optimizer()->add_betas(0.9);
    train.mutable_optimizer()->add_betas(0.999);
  }
  const int ranks =
      std::max(job.resources().ranks(), job.resources().max_ranks());
  if (!train.has_micro_batch_size() && ranks > 0) {
    train.set_micro_batch_size((std::max(train.batch_size(), 1) - 1) / ranks +
                               1);
  }
  return job;
}

std::vector<Problem> CheckRules(const Message& message) {
  std::vector<Problem> problems;
  CheckSection(message, "", problems);
  return problems;
}

std::vector<Problem> CheckJob(const v1::Job& job) {
  if (job.ByteSizeLong() > kMaxJobBytes) {
    return {{"job", absl::StrCat("its values exceed ", kMaxJobBytes,
                                 " bytes in all; shorten them")}};
  }
  const v1::Job resolved = WithDefaults(job);
  std::vector<Problem> problems;
  if (v1::Job given = job; job.has_command()) {
    for (const std::string& key : ClearModelKeys(given)) {
      problems.push_back({key,
                          "does not go with `command`, whose trainer has its "
                          "own settings; remove one of the two"});
    }
  }
  CheckSection(resolved, "", problems);
  if (!problems.empty()) return problems;
  CheckAcrossSections(resolved, problems);
  CheckResources(resolved.resources(), problems);
  if (job.has_command()) {
    CheckCommand(resolved, problems);
    return problems;
  }
  CheckDatasets(resolved, problems);
  CheckPretrained(resolved, problems);
  CheckSuites(resolved, problems);
  return problems;
}

}  // namespace vla

#include "common/job/suites.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr char kValidation[] = "validation";

bool HoldsEpisodesOut(const v1::DataSettings& data) {
  return data.validation_fraction() > 0 ||
         std::ranges::any_of(data.datasets(), &v1::DatasetSettings::own_split);
}

bool HasRooms(const v1::DataSettings& data) {
  return std::ranges::any_of(data.datasets(), &v1::DatasetSettings::has_rooms);
}

// One for each data set of rooms, unless the job lists any.
void AddRoomsSuites(v1::Job& job) {
  v1::EvaluationSettings& settings = *job.mutable_evaluation();
  if (std::ranges::any_of(settings.suites(), &v1::Suite::has_rooms)) return;
  const auto count = std::ranges::count_if(job.data().datasets(),
                                           &v1::DatasetSettings::has_rooms);
  for (const v1::DatasetSettings& dataset : job.data().datasets()) {
    if (!dataset.has_rooms()) continue;
    v1::Suite& suite = *settings.add_suites();
    suite.mutable_rooms();
    if (count == 1) continue;
    suite.set_name(dataset.name());
    suite.set_dataset(dataset.name());
  }
}

void ChooseBestByRooms(v1::EvaluationSettings& settings) {
  for (const v1::Suite& suite : settings.suites()) {
    const auto& splits = suite.rooms().splits();
    if (settings.has_best() || !suite.has_rooms() ||
        (!splits.empty() &&
         std::ranges::count(splits, v1::RoomsSuite::VALIDATION) == 0))
      continue;
    v1::BestSettings& best = *settings.mutable_best();
    best.set_suite(suite.name());
    best.set_metric("scene_delta_pbl_loss");
    best.set_direction(v1::BestSettings::MIN);
  }
}

void Complete(const v1::EvaluationSettings& settings, v1::Suite& suite) {
  if (!suite.has_name() && suite.kind_case() != v1::Suite::KIND_NOT_SET) {
    suite.set_name(
        v1::Suite::descriptor()->FindFieldByNumber(suite.kind_case())->name());
  }
  if (suite.interval_case() == v1::Suite::INTERVAL_NOT_SET) {
    if (settings.has_every_steps())
      suite.set_every_steps(settings.every_steps());
    if (settings.has_every_epochs())
      suite.set_every_epochs(settings.every_epochs());
  }
  if (!suite.has_at_start()) suite.set_at_start(settings.at_start());
  if (!suite.has_at_end()) suite.set_at_end(settings.at_end());
}

void CheckBest(const v1::Job& job, std::vector<Problem>& problems) {
  const v1::BestSettings& best = job.evaluation().best();
  if (!best.has_suite()) {
    problems.push_back(
        {"evaluation.best.suite",
         "is missing; add it, since the job has several suites"});
    return;
  }
  const auto suite = FindSuite(job, best.suite());
  if (!suite.ok()) {
    problems.push_back(
        {"evaluation.best.suite", std::string(suite.status().message())});
  } else if (const bool likeness = best.metric().starts_with("psnr") ||
                                   best.metric().starts_with("ssim");
             (*suite)->has_validation() &&
             likeness != (best.direction() == v1::BestSettings::MAX)) {
    problems.push_back(
        {"evaluation.best.direction",
         likeness
             ? "must be max, since a higher " + best.metric() + " is better"
             : "must be min, since that is a loss or an error"});
  } else if (best.has_patience() && (*suite)->every_steps() == 0 &&
             !(*suite)->has_every_epochs()) {
    problems.push_back(
        {"evaluation.best.patience",
         absl::StrCat("needs the suite ", best.suite(),
                      " to run during training; set evaluation.every_steps or "
                      "evaluation.every_epochs")});
  }
}

}  // namespace

void CompleteSuites(v1::Job& job) {
  v1::EvaluationSettings& settings = *job.mutable_evaluation();
  for (v1::Suite& suite : *settings.mutable_suites()) {
    if (suite.kind_case() == v1::Suite::KIND_NOT_SET &&
        suite.name() == kValidation) {
      suite.mutable_validation();
    }
  }
  AddRoomsSuites(job);
  if (HoldsEpisodesOut(job.data()) &&
      std::ranges::none_of(settings.suites(), &v1::Suite::has_validation)) {
    settings.add_suites()->mutable_validation();
  }
  for (v1::Suite& suite : *settings.mutable_suites()) Complete(settings, suite);
  ChooseBestByRooms(settings);
  if (settings.has_best() && !settings.best().has_suite() &&
      settings.suites_size() == 1) {
    settings.mutable_best()->set_suite(settings.suites(0).name());
  }
}

void CheckSuites(const v1::Job& job, std::vector<Problem>& problems) {
  const v1::EvaluationSettings& settings = job.evaluation();
  if (settings.suites().empty()) {
    if (settings.every_steps() > 0 || settings.has_every_epochs() ||
        settings.at_start() || settings.has_best()) {
      problems.push_back({"evaluation",
                          "has no suite to run; set data.validation_fraction, "
                          "or add evaluation.suites"});
    }
    return;
  }
  std::set<std::string> names;
  for (int i = 0; i < settings.suites_size(); ++i) {
    const v1::Suite& suite = settings.suites(i);
    const std::string key = absl::StrCat("evaluation.suites.", i);
    if (!names.insert(suite.name()).second) {
      problems.push_back({key + ".name", "another suite is named " +
                                             suite.name() +
                                             "; give each a name of its own"});
    }
    if (suite.has_validation() && !HoldsEpisodesOut(job.data()) &&
        !HasRooms(job.data())) {
      problems.push_back(
          {key, "needs held-out episodes; set data.validation_fraction"});
    }
    if (suite.rooms().best_of() > 1 && suite.rooms().has_temperature() &&
        suite.rooms().temperature() == 0) {
      problems.push_back(
          {key + ".rooms.best_of",
           "has no effect while temperature is 0; remove one of them"});
    }
    if (suite.weights() == v1::Weights::EMA && !job.train().has_ema()) {
      problems.push_back(
          {key + ".weights", "needs a moving average; set train.ema.decay"});
    }
    if (const auto& run = suite.command().run();
        !run.empty() && absl::StrContains(run[0], ' ') &&
        !run[0].starts_with('/') && !run[0].starts_with('.')) {
      problems.push_back({key + ".command.run",
                          "no shell splits it, so give each word its own "
                          "entry: [python, eval.py, --port, \"{port}\"]"});
    }
    if (const auto keys = ParseKeyMap(suite.command().map()); !keys.ok()) {
      problems.push_back(
          {key + ".command.map", std::string(keys.status().message())});
    }
  }
  if (settings.has_best()) CheckBest(job, problems);
}

absl::StatusOr<const v1::Suite*> FindSuite(const v1::Job& job,
                                           std::string_view name) {
  std::vector<std::string_view> names;
  for (const v1::Suite& suite : job.evaluation().suites()) {
    if (suite.name() == name) return &suite;
    names.emplace_back(suite.name());
  }
  if (names.empty()) {
    return absl::FailedPreconditionError(
        "the job has no suite; submit it with data.validation_fraction or "
        "evaluation.suites");
  }
  return absl::NotFoundError(absl::StrCat("the job has no suite ", Quoted(name),
                                          "; it has ",
                                          absl::StrJoin(names, ", ")));
}

absl::StatusOr<KeyMap> ParseKeyMap(
    const google::protobuf::RepeatedPtrField<std::string>& entries) {
  KeyMap map;
  for (const std::string& entry : entries) {
    const std::pair<std::string, std::string> sides =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    std::vector<std::string> keys = absl::StrSplit(sides.second, '+');
    for (std::string& key : keys) absl::StripAsciiWhitespace(&key);
    const std::string feature(absl::StripAsciiWhitespace(sides.first));
    if (feature.empty() || std::ranges::any_of(keys, &std::string::empty)) {
      return absl::InvalidArgumentError(
          Quoted(entry) +
          " is not FEATURE=KEY, such as "
          "observation.images.top=observation/image");
    }
    if (!map.emplace(feature, std::move(keys)).second) {
      return absl::InvalidArgumentError(Quoted(feature) +
                                        " is mapped twice; keep one");
    }
  }
  return map;
}

}  // namespace vla

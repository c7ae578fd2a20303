#include "common/job/datasets.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/job/hub_path.h"

namespace vla {
namespace {

std::string NameFromPath(const v1::DatasetSettings& dataset) {
  if (!dataset.has_path() && dataset.has_rooms()) return "rooms";
  fs::path path = dataset.path();
  if (const auto hub = HubPath::Parse(dataset.path(), v1::Rule::DATASET);
      hub.ok())
    path = hub->subpath.empty() ? hub->repository : hub->subpath;
  std::string name =
      HoldsConversations(dataset) ? path.stem() : path.filename();
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, '-');
  // Room for a number that tells namesakes apart.
  name.resize(std::min(name.size(), kMaxIdentifierBytes - 4));
  return name.empty() ? "data" : name;
}

template <typename List>
void CheckNamesDiffer(const List& list, const std::string& key,
                      std::vector<Problem>& problems) {
  std::set<std::string> names;
  for (const auto& entry : list) {
    if (!names.insert(entry.name()).second) {
      problems.push_back({key, absl::StrCat("has two entries named ",
                                            entry.name(), "; rename one")});
    }
  }
}

void CheckSource(const v1::DatasetSettings& dataset, const std::string& key,
                 std::vector<Problem>& problems) {
  const v1::RoomsSettings& rooms = dataset.rooms();
  if (!dataset.has_path() && !rooms.has_generate())
    problems.push_back({key + ".path", "is missing; add it"});
  if (rooms.has_generate() &&
      (dataset.has_path() || rooms.has_catalogue() || rooms.has_meshes() ||
       rooms.room_type() != "all")) {
    problems.push_back({key + ".rooms.generate",
                        "makes its own rooms; remove it, or else path, "
                        "room_type, catalogue and meshes"});
  }
  if (!rooms.has_text_model() &&
      rooms.reward().min_dss() != v1::RoomsSettings::Reward().min_dss()) {
    problems.push_back(
        {key + ".rooms.reward.min_dss",
         "needs text_model, which compares descriptions; add that"});
  }
  if (rooms.has_meshes() && !rooms.has_text_model()) {
    problems.push_back(
        {key + ".rooms.meshes",
         "needs text_model, by which an answer's mesh is found; add that"});
  }
}

void CheckDataset(const v1::DatasetSettings& dataset, const std::string& key,
                  std::vector<Problem>& problems) {
  CheckSource(dataset, key, problems);
  for (const auto& [name, entries] :
       {std::pair("episodes", &dataset.episodes()),
        std::pair("exclude_episodes", &dataset.exclude_episodes())}) {
    if (const auto ranges = ParseEpisodeRanges(*entries); !ranges.ok()) {
      problems.push_back(
          {JoinKey(key, name), std::string(ranges.status().message())});
    }
  }
  auto selections = dataset.columns();
  selections.MergeFrom(dataset.cameras());
  CheckNamesDiffer(selections, key, problems);
  CheckNamesDiffer(dataset.action_groups(), key + ".action_groups", problems);
  CheckNamesDiffer(dataset.state_groups(), key + ".state_groups", problems);
  if (HoldsConversations(dataset) &&
      selections.size() + dataset.exclude_features_size() +
              dataset.action_groups_size() + dataset.state_groups_size() +
              dataset.relative_actions_size() >
          0) {
    problems.push_back({key,
                        "holds conversations, which have no columns, cameras "
                        "or groups; remove those keys"});
  }
}

void CheckSuitesDatasets(const v1::Job& job, std::vector<Problem>& problems) {
  std::vector<std::string> all;
  std::vector<std::string> robots;
  std::vector<std::string> rooms;
  for (const v1::DatasetSettings& dataset : job.data().datasets()) {
    all.push_back(dataset.name());
    if (!HoldsConversations(dataset)) robots.push_back(dataset.name());
    if (dataset.has_rooms()) rooms.push_back(dataset.name());
  }
  for (int i = 0; i < job.evaluation().suites_size(); ++i) {
    const v1::Suite& suite = job.evaluation().suites(i);
    const auto& of_its_kind = suite.has_rooms() ? rooms : robots;
    const auto& choices = suite.has_validation() ? all : of_its_kind;
    if (choices.empty()) {
      problems.push_back({absl::StrCat("evaluation.suites.", i),
                          absl::StrCat("needs a data set of ",
                                       suite.has_rooms() ? "rooms" : "a robot",
                                       "; add one, or remove the suite")});
      continue;
    }
    if (suite.has_dataset() ? std::ranges::count(choices, suite.dataset()) > 0
                            : suite.has_validation() || choices.size() == 1)
      continue;
    problems.push_back({absl::StrCat("evaluation.suites.", i, ".dataset"),
                        "must name the data set to evaluate on: " +
                            absl::StrJoin(choices, " or ")});
  }
}

}  // namespace

void CompleteDatasets(v1::Job& job) {
  if (!job.has_data()) return;
  auto& datasets = *job.mutable_data()->mutable_datasets();
  std::set<std::string> taken;
  for (const v1::DatasetSettings& dataset : datasets)
    taken.insert(dataset.name());
  for (v1::DatasetSettings& dataset : datasets) {
    if (!dataset.has_name()) {
      const std::string stem = NameFromPath(dataset);
      dataset.set_name(stem);
      for (int number = 2; !taken.insert(dataset.name()).second; ++number)
        dataset.set_name(absl::StrCat(stem, "-", number));
    }
    if (!dataset.has_robot()) dataset.set_robot(dataset.name());
  }
}

void CheckDatasets(const v1::Job& job, std::vector<Problem>& problems) {
  const v1::DataSettings& data = job.data();
  const bool weighted =
      std::ranges::any_of(data.datasets(), &v1::DatasetSettings::has_weight);
  for (int i = 0; i < data.datasets_size(); ++i) {
    CheckDataset(data.datasets(i), DatasetKey(i), problems);
    if (weighted && !data.datasets(i).has_weight()) {
      problems.push_back({DatasetKey(i),
                          "has no weight, though another data set has; give "
                          "one to all of them, or to none"});
    }
  }
  CheckNamesDiffer(data.datasets(), "data.datasets", problems);
  CheckNamesDiffer(data.action_layout(), "data.action_layout", problems);
  CheckNamesDiffer(data.state_layout(), "data.state_layout", problems);
  CheckSuitesDatasets(job, problems);
}

bool HoldsConversations(const v1::DatasetSettings& dataset) {
  return dataset.has_rooms() ||
         absl::EndsWithIgnoreCase(dataset.path(), ".jsonl");
}

std::string DatasetKey(int position) {
  return absl::StrCat("data.datasets.", position);
}

absl::StatusOr<std::vector<EpisodeRange>> ParseEpisodeRanges(
    const google::protobuf::RepeatedPtrField<std::string>& entries) {
  std::vector<EpisodeRange> ranges;
  for (const std::string& entry : entries) {
    const std::vector<std::string> ends = absl::StrSplit(entry, '-');
    EpisodeRange& range = ranges.emplace_back();
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &range.first) ||
        !absl::SimpleAtoi(ends.back(), &range.last) ||
        range.last < range.first) {
      return absl::InvalidArgumentError(
          Quoted(entry) +
          " is neither an episode's number nor a range such as 10-19");
    }
  }
  std::ranges::sort(ranges, {}, &EpisodeRange::first);
  std::vector<EpisodeRange> merged;
  for (const EpisodeRange& range : ranges) {
    if (merged.empty() || range.first > merged.back().last)
      merged.push_back(range);
    merged.back().last = std::max(merged.back().last, range.last);
  }
  return merged;
}

bool Contains(const std::vector<EpisodeRange>& ranges, int64_t episode) {
  const auto found =
      std::ranges::lower_bound(ranges, episode, {}, &EpisodeRange::last);
  return found != ranges.end() && found->first <= episode;
}

}  // namespace vla

#include "worker/models/wall_x/statistics.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace vla::wall_x {
namespace {

using hf::Json;
using Robot = v1::WallXSettings::Robot;

constexpr int64_t kMaxFileBytes = 2 << 20;

absl::StatusOr<const Json*> Find(const Json& object, const std::string& key,
                                 std::string_view remedy) {
  constexpr size_t kMostShown = 20;
  if (object.contains(key)) return &object.at(key);
  std::vector<std::string> keys;
  for (const auto& entry : object.items()) {
    if (object.is_object() && keys.size() < kMostShown)
      keys.push_back(Quoted(entry.key()));
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(key), " is missing, among [",
                   absl::StrJoin(keys, ", "), "]; add it, or set ", remedy));
}

absl::StatusOr<std::vector<double>> ReadNumbers(const Json& group,
                                                const std::string& key,
                                                size_t fewest, size_t most) {
  VLA_ASSIGN_OR_RETURN(const Json* list,
                       Find(group, key, "min_key and delta_key"));
  if (list->is_array() && list->size() >= fewest && list->size() <= most &&
      std::ranges::all_of(*list, &Json::is_number))
    return list->get<std::vector<double>>();
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(key), ": expected a list of ",
                   Counted(static_cast<int64_t>(most), "finite number")));
}

// Without groups of its own, a vector fills the layout's from the start.
std::vector<v1::DimensionGroup> GroupsOf(const v1::Feature::Vector& vector,
                                         const Layout& layout) {
  if (!vector.groups().empty())
    return {vector.groups().begin(), vector.groups().end()};
  std::vector<v1::DimensionGroup> groups;
  int next = 0;
  for (const auto& place : layout) {
    if (next == vector.width()) break;
    groups.emplace_back().set_name(place.name());
    for (int i = 0; i < place.width() && next < vector.width(); ++i)
      groups.back().add_dimensions(next++);
  }
  return groups;
}

absl::Status ApplyGroup(const Json& ranges, const Robot& robot,
                        const v1::DimensionGroup& group, size_t room,
                        v1::Feature::Statistics& statistics) {
  const size_t width = group.dimensions_size();
  room = std::max(room, width);
  VLA_ASSIGN_OR_RETURN(const auto lows,
                       ReadNumbers(ranges, robot.min_key(), width, room));
  VLA_ASSIGN_OR_RETURN(const auto spans,
                       ReadNumbers(ranges, robot.delta_key(), width, room));
  for (int i = 0; i < group.dimensions_size(); ++i) {
    if (spans[i] < 0) {
      return absl::InvalidArgumentError(Quoted(robot.delta_key()) +
                                        ": a range must not be negative");
    }
    statistics.set_min(group.dimensions(i), lows[i]);
    statistics.set_max(group.dimensions(i), lows[i] + spans[i]);
  }
  return absl::OkStatus();
}

absl::Status ApplyVector(const Json& groups, const Robot& robot,
                         const Layout& layout, v1::Feature& feature) {
  v1::Feature::Vector& vector = *feature.mutable_vector();
  const std::string word = feature.name() == kAction ? "action" : "state";
  if (vector.normalization() != v1::Normalization::MIN_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its ranges need data.normalization.", word, " to be min_max"));
  }
  std::vector<bool> covered(vector.width());
  for (const v1::DimensionGroup& group : GroupsOf(vector, layout)) {
    VLA_ASSIGN_OR_RETURN(
        const Json* ranges,
        Find(groups, group.name(),
             absl::StrCat("the data set's ", word, "_groups")));
    const auto place =
        std::ranges::find(layout, group.name(), &v1::DataSettings::Place::name);
    VLA_RETURN_IF_ERROR(
        WithContext(ApplyGroup(*ranges, robot, group,
                               place == layout.end() ? 0 : place->width(),
                               *vector.mutable_statistics()),
                    Quoted(group.name())));
    for (const int dimension : group.dimensions()) covered[dimension] = true;
  }
  const auto left_out = std::ranges::find(covered, false);
  if (left_out == covered.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("dimension ", left_out - covered.begin(),
                   " is in none of the data set's ", word,
                   "_groups, so has no range; add it to one"));
}

absl::Status ApplyFile(const Json& file, const Robot& robot,
                       const Config& config, v1::DatasetProfile& dataset) {
  VLA_ASSIGN_OR_RETURN(const Json* groups,
                       Find(file, robot.name(), "the data set's `robot`"));
  for (v1::Feature& feature : *dataset.mutable_features()) {
    if (!feature.has_vector()) continue;
    const Layout& layout =
        feature.name() == kAction ? config.actions : config.states;
    VLA_RETURN_IF_ERROR(WithContext(
        ApplyVector(*groups, robot, layout, feature), Quoted(robot.name())));
  }
  return absl::OkStatus();
}

// The job's keys, with the robot's own in their place.
Robot KeysFor(const v1::WallXSettings& settings, const std::string& name) {
  Robot robot;
  robot.set_name(name);
  if (settings.has_norm_stats_path())
    robot.set_norm_stats_path(settings.norm_stats_path());
  robot.set_min_key(settings.has_min_key() ? settings.min_key() : "min");
  robot.set_delta_key(settings.has_delta_key() ? settings.delta_key()
                                               : "delta");
  for (const Robot& own : settings.robots()) {
    if (own.name() == name) robot.MergeFrom(own);
  }
  return robot;
}

absl::Status CheckKeysAreUsed(const v1::WallXSettings& settings,
                              const v1::DataProfile& data) {
  for (const Robot& robot : settings.robots()) {
    const std::string key = "model.wall_x.robots: " + Quoted(robot.name());
    if (std::ranges::count(data.datasets(), robot.name(),
                           &v1::DatasetProfile::robot) == 0) {
      return absl::InvalidArgumentError(
          key + " is no data set's `robot`; correct one of them");
    }
    if (!robot.has_norm_stats_path() && !settings.has_norm_stats_path())
      return absl::InvalidArgumentError(key + " needs a norm_stats_path");
  }
  if ((settings.has_min_key() || settings.has_delta_key()) &&
      !settings.has_norm_stats_path() && settings.robots().empty()) {
    return absl::InvalidArgumentError(
        "model.wall_x: min_key and delta_key need a norm_stats_path");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyStatisticsFiles(const Config& config, v1::DataProfile& data) {
  VLA_RETURN_IF_ERROR(CheckKeysAreUsed(config.settings, data));
  std::map<std::string, Json> files;
  for (v1::DatasetProfile& dataset : *data.mutable_datasets()) {
    const Robot robot = KeysFor(config.settings, dataset.robot());
    if (dataset.conversations() || !robot.has_norm_stats_path()) continue;
    const std::string path = FileIn(robot.norm_stats_path(), "norm_stats.json");
    if (!files.contains(path)) {
      VLA_ASSIGN_OR_RETURN(const std::string text,
                           WithContext(ReadFile(path, kMaxFileBytes),
                                       "model.wall_x.norm_stats_path"));
      VLA_ASSIGN_OR_RETURN(files[path],
                           WithContext(ParseJsonObject(text), path));
    }
    VLA_RETURN_IF_ERROR(
        WithContext(ApplyFile(files[path], robot, config, dataset), path));
  }
  return absl::OkStatus();
}

}  // namespace vla::wall_x

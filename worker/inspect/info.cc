#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "worker/inspect/checks.h"
#include "worker/inspect/inspect.h"

namespace vla {
namespace {

template <typename List>
Record AsList(const List& list) {
  return std::vector(list.begin(), list.end());
}

Record DescribeFeature(const StoredDataset& dataset, const v1::Feature& feature,
                       const MeasuredVectors& vectors) {
  const std::string& name = feature.name();
  if (feature.has_text()) return {{"name", name}, {"kind", "text"}};
  if (feature.has_camera()) {
    std::set<std::string> codecs;
    if (const auto* clips = ClipsOf(dataset, name)) {
      for (const LeRobotIndex::Frames& clip : *clips) {
        if (clip.video) codecs.insert(clip.video->codec());
      }
    }
    return {
        {"name", name},
        {"kind", "camera"},
        {"height", feature.camera().height()},
        {"width", feature.camera().width()},
        {"codec", codecs.empty() ? "pictures" : absl::StrJoin(codecs, "+")}};
  }
  Record described = {{"name", name},
                      {"kind", "vector"},
                      {"width", feature.vector().width()},
                      {"names", AsList(feature.vector().names())},
                      {"statistics", nullptr}};
  if (vectors.contains(name) && !vectors.at(name).whole.empty()) {
    const v1::Feature::Statistics& all = vectors.at(name).statistics;
    described["statistics"] = {
        {"mean", AsList(all.mean())}, {"std", AsList(all.std())},
        {"min", AsList(all.min())},   {"max", AsList(all.max())},
        {"q01", AsList(all.q01())},   {"q99", AsList(all.q99())}};
  }
  return described;
}

// Those with the most frames first.
Record DescribeTasks(const StoredDataset& dataset) {
  struct Use {
    std::string text;
    int64_t episodes = 0;
    int64_t frames = 0;
    const Episode* last = nullptr;
  };
  const TextColumn& column = dataset.instructions().column;
  Record tasks = Record::array();
  if (column.texts.empty()) return tasks;
  std::vector<Use> uses;
  uses.reserve(column.texts.size());
  for (const std::string& text : column.texts) uses.push_back({text});
  for (const Episode& episode : dataset.episodes()) {
    for (int64_t i = 0; i < episode.length; ++i) {
      Use& use = uses[column.rows[episode.first_row + i]];
      ++use.frames;
      if (use.last != &episode) ++use.episodes;
      use.last = &episode;
    }
  }
  std::ranges::stable_sort(uses, std::greater(), &Use::frames);
  for (const Use& use : uses) {
    tasks.push_back({{"text", use.text},
                     {"episodes", use.episodes},
                     {"frames", use.frames}});
  }
  return tasks;
}

Record DescribeLengths(std::vector<Episode> episodes) {
  std::ranges::sort(episodes, {}, &Episode::length);
  return {{"min", episodes.front().length},
          {"median", episodes[episodes.size() / 2].length},
          {"max", episodes.back().length}};
}

}  // namespace

absl::StatusOr<Record> DescribeDataset(const fs::path& root) {
  VLA_ASSIGN_OR_RETURN(const auto dataset, StoredDataset::OpenAsItIs(root));
  if (dataset->episodes().empty()) return dataset->findings().Verdict();
  const MeasuredVectors vectors = MeasureVectors(*dataset);
  Record features = Record::array();
  for (const v1::Feature& feature : dataset->contents().features())
    features.push_back(DescribeFeature(*dataset, feature, vectors));
  Record aliases = Record::array();
  for (const Alias& alias : dataset->aliases()) {
    aliases.push_back({{"name", alias.name}, {"feature", alias.feature}});
    if (alias.end == 0) continue;
    aliases.back().update({{"start", alias.begin},
                           {"end", alias.end},
                           {"absolute", alias.absolute}});
  }
  Findings findings = dataset->findings();
  CheckValues(*dataset, vectors, findings);
  findings.Add(dataset->instructions().errors);
  const LeRobotDataset* lerobot = AsLeRobot(*dataset);
  const LeRobotInfo info = lerobot ? lerobot->layout().info : LeRobotInfo();
  return Record{
      {"path", root.string()},
      {"format", dataset->format()},
      {"version", lerobot ? Record(info.version) : Record()},
      {"robot", info.robot},
      {"fps", dataset->contents().fps()},
      {"episodes", dataset->episodes().size()},
      {"held_out_episodes",
       std::ranges::count_if(dataset->episodes(), &Episode::held_out)},
      {"frames", CountRows(dataset->episodes())},
      {"episode_frames", DescribeLengths(dataset->episodes())},
      {"features", features},
      {"aliases", aliases},
      {"tasks", DescribeTasks(*dataset)},
      {"errors", findings.Errors()},
      {"warnings", findings.Warnings()}};
}

}  // namespace vla

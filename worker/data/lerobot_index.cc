#include "worker/data/lerobot_index.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace vla {
namespace {

// Of the file's first episode; NaN if its timestamps do not tell.
double RateOfRows(const absl::StatusOr<fs::path>& path) {
  const auto file = path.ok() ? ParquetFile::Open(*path) : path.status();
  if (!file.ok()) return NAN;
  const auto times = file->ReadScalars("timestamp");
  if (!times.ok()) return NAN;
  const auto end = std::ranges::is_sorted_until(*times);
  if (end - times->begin() < 2 || *(end - 1) == times->front()) return NAN;
  return static_cast<double>(end - times->begin() - 1) /
         (*(end - 1) - times->front());
}

double RateOfVideo(const LeRobotLayout::Episode& episode) {
  if (episode.clips.empty() || !episode.clips[0].file.ok()) return NAN;
  const auto video = Video::Open(*episode.clips[0].file);
  return video.ok() ? (*video)->rate() : NAN;
}

// The declared rate, unless timestamps and video agree on another.
double SettleRate(const LeRobotLayout& layout, Findings& findings) {
  const double declared = layout.info.fps;
  const auto episode =
      std::ranges::find_if(layout.episodes, &LeRobotLayout::Episode::wanted);
  if (episode == layout.episodes.end()) return declared;
  const double video = RateOfVideo(*episode);
  const auto near = [](double a, double b) {
    return std::abs(a / b - 1) < 0.01;
  };
  if (near(video, declared) || (std::isnan(video) && declared > 0))
    return declared;
  const double rows = RateOfRows(episode->data_file);
  if (declared > 0 && !near(video, rows)) return declared;
  const double measured =
      std::round(100 * (std::isnan(video) ? rows : video)) / 100;
  if (measured > 0) {
    findings.Warn(absl::StrFormat(
        "meta/info.json has %s fps, but episode %d runs at %g; going by the "
        "files",
        declared > 0 ? absl::StrCat(declared) : "no", episode->index,
        measured));
  } else {
    findings.Fail(absl::InvalidArgumentError(
        layout.info.path.string() +
        " has no fps, and the files do not tell it; add the key"));
  }
  return measured;
}

void WarnOfDrift(const LeRobotIndex& index, Findings& findings) {
  const auto worst =
      std::ranges::max_element(index.rows, {}, &LeRobotIndex::Rows::drift);
  if (worst == index.rows.end() || worst->drift * index.fps < 0.5) return;
  findings.Warn(absl::StrFormat(
      "timestamps are up to %.2f s off the %g fps grid (episode %d); %s",
      worst->drift, index.fps, index.episodes[worst - index.rows.begin()].index,
      index.frames_by_camera.empty()
          ? "taking the rows as evenly spaced"
          : "pairing rows with video frames by position"));
}

void WarnOfTotals(const LeRobotLayout& layout, const LeRobotIndex& index,
                  Findings& findings) {
  if (!findings.errors().empty() ||
      !std::ranges::all_of(layout.episodes, &LeRobotLayout::Episode::wanted))
    return;
  std::map<std::string, int64_t> found = {
      {"total_episodes", std::ssize(layout.episodes)}, {"total_frames", 0}};
  for (const Episode& episode : index.episodes)
    found["total_frames"] += episode.length;
  std::vector<std::string> wrong;
  for (const auto& [key, declared] : layout.info.totals) {
    if (found[key] != declared)
      wrong.push_back(
          absl::StrCat(key, " is ", found[key], ", not ", declared));
  }
  if (wrong.empty()) return;
  findings.Warn("meta/info.json disagrees with the files, by which " +
                absl::StrJoin(wrong, ", and "));
}

}  // namespace

std::string LeRobotIndex::EpisodesIn(const DataFile& file) const {
  std::vector<int64_t> indices;
  indices.reserve(file.episodes.size());
  for (const size_t episode : file.episodes)
    indices.push_back(episodes[episode].index);
  return Numbered("episode", indices);
}

LeRobotIndex IndexLeRobotFiles(const LeRobotLayout& layout,
                               Findings& findings) {
  LeRobotIndex index;
  index.fps = SettleRate(layout, findings);
  FindRows(layout, index, findings);
  FindFrames(layout, index, findings);
  WarnOfDrift(index, findings);
  WarnOfTotals(layout, index, findings);
  return index;
}

}  // namespace vla

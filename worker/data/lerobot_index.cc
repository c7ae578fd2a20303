#include "worker/data/lerobot_index.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/data/parquet_file.h"

namespace vla {
namespace {

using Declared = LeRobotLayout::Episode;

// What a data file says of one episode.
struct FoundRows {
  size_t file = 0;
  int64_t first = 0;
  int64_t count = 0;
  // The furthest that a timestamp is from row / fps, in seconds.
  double drift = 0;
  // The file says, in at least one way, that row i is frame i, and in none that
  // it is not.
  bool regular = false;
};

// The bookkeeping columns of a data file; empty where it lacks one.
struct Bookkeeping {
  std::vector<int64_t> episodes;
  std::vector<int64_t> frames;
  std::vector<double> timestamps;
};

absl::StatusOr<Bookkeeping> ReadBookkeeping(const ParquetFile& file,
                                            bool shared) {
  Bookkeeping columns;
  if (shared) {
    VLA_ASSIGN_OR_RETURN(columns.episodes, file.ReadIntegers("episode_index"));
  }
  if (file.Has("frame_index")) {
    VLA_ASSIGN_OR_RETURN(columns.frames, file.ReadIntegers("frame_index"));
  }
  if (file.Has("timestamp")) {
    VLA_ASSIGN_OR_RETURN(auto numbers, file.ReadNumbers("timestamp"));
    if (numbers.width == 1) columns.timestamps = std::move(numbers.values);
  }
  return columns;
}

std::string InEpisode(const Declared& episode) {
  return absl::StrCat("episode ", episode.index);
}

class Indexer {
 public:
  explicit Indexer(const LeRobotLayout& layout)
      : layout_(layout), found_(layout.episodes.size()) {}

  absl::StatusOr<LeRobotIndex> Run() && {
    for (const std::string& camera : layout_.depth_cameras) {
      index_.warnings.push_back(
          absl::StrCat("the camera ", camera,
                       " records depth, which no model reads; leaving it out"));
    }
    std::map<fs::path, std::vector<size_t>> episodes_by_file;
    for (size_t i = 0; i < layout_.episodes.size(); ++i) {
      episodes_by_file[layout_.episodes[i].data_file].push_back(i);
    }
    for (const auto& [path, episodes] : episodes_by_file) {
      std::string which = InEpisode(layout_.episodes[episodes.front()]);
      if (episodes.size() > 1) {
        which =
            absl::StrCat("episodes ", layout_.episodes[episodes.front()].index,
                         " to ", layout_.episodes[episodes.back()].index);
      }
      VLA_RETURN_IF_ERROR(WithContext(FindRows(path, episodes), which));
    }
    ListEpisodes();
    for (const LeRobotLayout::Feature& feature : layout_.features) {
      if (feature.kind == LeRobotLayout::Feature::Kind::kVideo) {
        VLA_RETURN_IF_ERROR(FindFrames(feature.name));
      }
    }
    WarnOfDrift();
    return std::move(index_);
  }

 private:
  absl::Status FindRows(const fs::path& path,
                        const std::vector<size_t>& episodes) {
    VLA_ASSIGN_OR_RETURN(const ParquetFile file, ParquetFile::Open(path));
    // A file of one episode is known by its name, whatever its rows claim.
    const bool shared = layout_.shared_files || episodes.size() > 1;
    VLA_ASSIGN_OR_RETURN(const Bookkeeping columns,
                         ReadBookkeeping(file, shared));
    std::map<int64_t, FoundRows> runs;
    for (int64_t row = 0; row < std::ssize(columns.episodes); ++row) {
      FoundRows& run = runs[columns.episodes[row]];
      if (run.count == 0) run.first = row;
      if (run.first + run.count++ != row) {
        return absl::DataLossError(
            absl::StrCat(path.string(), " has the rows of episode ",
                         columns.episodes[row], " in several places; sort it"));
      }
    }
    for (const size_t i : episodes) {
      const Declared& episode = layout_.episodes[i];
      FoundRows& rows = found_[i];
      rows = shared ? runs[episode.index] : FoundRows{.count = file.rows()};
      rows.file = index_.data_files.size();
      if (rows.count == 0 && episode.length != 0) {
        return absl::DataLossError(absl::StrCat(
            path.string(), " has no rows of episode ", episode.index,
            ", though the episode list says so; mend the list"));
      }
      VLA_RETURN_IF_ERROR(
          WithContext(CheckOrder(columns, rows), path.string()));
    }
    index_.data_files.push_back({path, file.GroupStarts(), {}});
    return absl::OkStatus();
  }

  // Also measures the drift.
  absl::Status CheckOrder(const Bookkeeping& columns, FoundRows& rows) const {
    rows.regular = !columns.frames.empty() || !columns.timestamps.empty();
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = rows.first + i;
      if (!columns.frames.empty() && i > 0 &&
          columns.frames[row] <= columns.frames[row - 1]) {
        return absl::DataLossError(absl::StrCat(
            "frame_index goes from ", columns.frames[row - 1], " to ",
            columns.frames[row], " at row ", row, "; sort the rows"));
      }
      rows.regular &= columns.frames.empty() || columns.frames[row] == i;
      if (columns.timestamps.empty()) continue;
      const double drift = std::abs(columns.timestamps[row] -
                                    static_cast<double>(i) / layout_.fps);
      rows.drift = std::fmax(rows.drift, drift);
      rows.regular &= drift * layout_.fps < 0.5;
    }
    return absl::OkStatus();
  }

  void ListEpisodes() {
    int64_t next_row = 0;
    bool warned = false;
    for (size_t i = 0; i < found_.size(); ++i) {
      const Declared& episode = layout_.episodes[i];
      const FoundRows& rows = found_[i];
      if (episode.length.value_or(rows.count) != rows.count &&
          !std::exchange(warned, true)) {
        index_.warnings.push_back(
            absl::StrCat("the episode list gives episode ", episode.index, " ",
                         episode.length.value_or(0), " rows, but ",
                         episode.data_file.string(), " has ", rows.count,
                         "; going by the files"));
      }
      if (rows.count == 0) continue;
      index_.data_files[rows.file].episodes.push_back(index_.episodes.size());
      index_.episodes.push_back({episode.index, next_row, rows.count});
      index_.rows.push_back({rows.file, rows.first});
      next_row += rows.count;
    }
  }

  absl::Status FindFrames(const std::string& camera) {
    if (std::ranges::none_of(layout_.episodes, [&](const Declared& episode) {
          return episode.clips.contains(camera) &&
                 Exists(episode.clips.at(camera).file);
        })) {
      index_.warnings.push_back(
          absl::StrCat("the camera ", camera,
                       " is declared but has no video files; leaving it out"));
      return absl::OkStatus();
    }
    for (size_t i = 0; i < found_.size(); ++i) {
      if (found_[i].count == 0) continue;
      const Declared& episode = layout_.episodes[i];
      VLA_ASSIGN_OR_RETURN(const LeRobotIndex::Frames frames,
                           WithContext(FindClip(episode, camera, found_[i]),
                                       InEpisode(episode)));
      index_.frames_by_camera[camera].push_back(frames);
    }
    return CheckOverlap(index_.frames_by_camera[camera]);
  }

  // An episode whose clip is short would take frames from the next.
  absl::Status CheckOverlap(
      const std::vector<LeRobotIndex::Frames>& clips) const {
    std::multimap<std::pair<fs::path, int64_t>, const Episode*> by_start;
    for (size_t i = 0; i < clips.size(); ++i) {
      by_start.emplace(std::pair(clips[i].video->path(), clips[i].first),
                       &index_.episodes[i]);
    }
    for (const auto& [start, episode] : by_start) {
      const auto next = by_start.upper_bound(start);
      if (next == by_start.end() || next->first.first != start.first) continue;
      const int64_t room = next->first.second - start.second;
      if (room >= episode->length) continue;
      return absl::DataLossError(
          absl::StrCat("episode ", episode->index, " has ", episode->length,
                       " rows, but ", start.first.string(), " has ", room,
                       " frames before those of episode ", next->second->index,
                       ". Mend or remove the episode."));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<LeRobotIndex::Frames> FindClip(const Declared& episode,
                                                const std::string& camera,
                                                const FoundRows& rows) {
    if (!episode.clips.contains(camera)) {
      return absl::NotFoundError("the episode list names no video for " +
                                 camera);
    }
    const LeRobotLayout::Clip& clip = episode.clips.at(camera);
    std::unique_ptr<Video>& video = index_.videos[clip.file];
    if (!video) {
      VLA_ASSIGN_OR_RETURN(video, Video::Open(clip.file));
    }
    // The declared rate is exact; the measured one suffers from rounding.
    const bool same_rate = !(std::abs(video->rate() / layout_.fps - 1) > 0.01);
    const double rate = same_rate ? layout_.fps : video->rate();
    const auto total = static_cast<double>(video->frames());
    const auto needed = static_cast<double>(rows.count);
    const double first = std::round(clip.from * rate);
    const double end = clip.to ? std::round(*clip.to * rate) : total;
    // Some writers end a clip at the start of its last frame.
    const bool one_each =
        end - first == needed || (clip.to && end - first == needed - 1);
    const bool on_time = same_rate && rows.regular && end - first >= needed;
    if (first >= 0 && first + needed <= total && (one_each || on_time)) {
      return LeRobotIndex::Frames{video.get(), static_cast<int64_t>(first)};
    }
    return absl::DataLossError(absl::StrFormat(
        "%s has %s for it, but %s has %.0f frames, so they cannot be paired. "
        "Mend or remove the episode.",
        episode.data_file.string(), Counted(rows.count, "row"),
        clip.file.string(), std::fmax(0, std::fmin(end, total) - first)));
  }

  void WarnOfDrift() {
    const auto worst = std::ranges::max_element(found_, {}, &FoundRows::drift);
    if (index_.frames_by_camera.empty() || worst->drift * layout_.fps < 0.5)
      return;
    index_.warnings.push_back(
        absl::StrFormat("timestamps are up to %.2f s off the %g fps grid "
                        "(episode %d); each row "
                        "has one video frame, so they are paired by position",
                        worst->drift, layout_.fps,
                        layout_.episodes[worst - found_.begin()].index));
  }

  const LeRobotLayout& layout_;
  // Parallel to the layout's episodes.
  std::vector<FoundRows> found_;
  LeRobotIndex index_;
};

}  // namespace

absl::StatusOr<LeRobotIndex> IndexLeRobotFiles(const LeRobotLayout& layout) {
  return Indexer(layout).Run();
}

}  // namespace vla

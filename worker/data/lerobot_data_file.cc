#include "worker/data/lerobot_data_file.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/base/text.h"

namespace vla {
namespace {

using Entry = LeRobotLayout::Episode;
using Rows = LeRobotIndex::Rows;

std::optional<int64_t> Whole(double number) {
  if (number == std::trunc(number) && std::abs(number) < 0x1p53)
    return static_cast<int64_t>(number);
  return std::nullopt;
}

class FileScan {
 public:
  FileScan(const LeRobotLayout& layout, double fps, ScannedFile& result)
      : layout_(layout), fps_(fps), result_(result), path_(result.file.path) {}

  void Run(const std::vector<size_t>& episodes) {
    only_one_ = episodes.size() == 1;
    const absl::Status status = ReadBookkeeping();
    std::vector<int64_t> failed;
    for (const size_t listed : episodes) {
      const Entry& episode = layout_.episodes[listed];
      if (!episode.wanted) continue;
      if (status.ok()) {
        Add(listed);
      } else if (absl::IsNotFound(status) && layout_.shared_files) {
        result_.lost.emplace_back(listed, status);
      } else {
        failed.push_back(episode.index);
      }
    }
    if (!failed.empty())
      result_.findings.Fail(WithContext(status, Numbered("episode", failed)));
    WarnOfUnlisted();
  }

 private:
  // Each is empty where the file lacks the column.
  struct Bookkeeping {
    int64_t rows = 0;
    std::map<int64_t, std::vector<int64_t>> by_episode;
    std::vector<double> frames;
    std::vector<double> timestamps;
    std::vector<double> task_indices;
    ParquetFile::Cells<std::string> task_texts;
  };

  absl::Status ReadBookkeeping() {
    VLA_ASSIGN_OR_RETURN(const ParquetFile table, ParquetFile::Open(path_));
    result_.fields = table.Fields();
    result_.file.group_starts = table.GroupStarts();
    columns_.rows = table.rows();
    VLA_ASSIGN_OR_RETURN(const auto indices,
                         table.ReadScalars("episode_index"));
    columns_.by_episode = RowsByEpisode(indices);
    VLA_ASSIGN_OR_RETURN(columns_.frames, table.ReadScalars("frame_index"));
    VLA_ASSIGN_OR_RETURN(columns_.timestamps, table.ReadScalars("timestamp"));
    VLA_ASSIGN_OR_RETURN(columns_.task_indices,
                         table.ReadScalars("task_index"));
    if (table.Has("task", ParquetFile::Field::Kind::kTexts)) {
      VLA_ASSIGN_OR_RETURN(columns_.task_texts, table.ReadTexts("task"));
    }
    return absl::OkStatus();
  }

  void Add(size_t listed) {
    const Entry& episode = layout_.episodes[listed];
    absl::StatusOr<std::vector<int64_t>> order = Choose(episode);
    absl::Status status = order.status();
    if (status.ok()) status = Sort(episode, *order);
    if (absl::IsNotFound(status)) {
      result_.lost.emplace_back(listed, status);
    } else if (!status.ok()) {
      result_.findings.Fail(
          WithContext(status, Numbered("episode", {episode.index})));
    } else if (!order->empty()) {
      result_.found.push_back(Describe(listed, *std::move(order)));
    }
  }

  absl::StatusOr<std::vector<int64_t>> Choose(const Entry& episode) {
    const auto own = columns_.by_episode.find(episode.index);
    const bool has_own = own != columns_.by_episode.end();
    const bool alone =
        only_one_ && (!layout_.shared_files || columns_.by_episode.empty());
    if (!alone || (has_own && episode.length == std::ssize(own->second))) {
      if (has_own) return own->second;
      if (episode.length == 0) return std::vector<int64_t>();
      return absl::NotFoundError(absl::StrCat(
          "the episode list puts it in ", path_,
          ", but no row there has that episode_index; mend the list"));
    }
    if (columns_.rows == 0 && episode.length.value_or(0) > 0) {
      return absl::DataLossError(absl::StrCat(
          "the episode list gives it ", Counted(*episode.length, "row"),
          ", but ", path_, " has none. Mend or leave out the episode."));
    }
    for (const auto& [claimed, rows] : columns_.by_episode) {
      if (claimed != episode.index)
        VLA_RETURN_IF_ERROR(CheckClaim(episode, claimed));
    }
    std::vector<int64_t> all(columns_.rows);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  // A merge renames files, and may leave the old numbers in their rows.
  absl::Status CheckClaim(const Entry& episode, int64_t claimed) {
    const Entry* other = Find(claimed);
    const auto fits = [&](const Entry& listed) {
      return listed.length.value_or(columns_.rows) == columns_.rows;
    };
    const std::string facts =
        absl::StrCat(path_, " is named for episode ", episode.index,
                     ", but its rows have episode_index ", claimed);
    if (!fits(episode) || columns_.by_episode.size() > 1 ||
        (other && fits(*other) && !layout_.filmed.empty())) {
      return absl::DataLossError(
          facts +
          ", and the lengths in the episode list do not settle which "
          "is right. Mend the column, or leave out the episode.");
    }
    result_.findings.Warn("renamed", episode.index,
                          facts + "; going by the name");
    return absl::OkStatus();
  }

  const Entry* Find(int64_t index) const {
    const auto at =
        std::ranges::lower_bound(layout_.episodes, index, {}, &Entry::index);
    return at != layout_.episodes.end() && at->index == index ? &*at : nullptr;
  }

  // Into the order of frame_index.
  absl::Status Sort(const Entry& episode, std::vector<int64_t>& order) {
    if (columns_.frames.empty()) return CheckTimes(order);
    const auto frame = [&](int64_t row) { return columns_.frames[row]; };
    for (const int64_t row : order) {
      if (Whole(frame(row))) continue;
      return absl::DataLossError(
          absl::StrCat(path_, ": row ", row, " has no whole frame_index"));
    }
    if (!std::ranges::is_sorted(order, {}, frame)) {
      std::ranges::stable_sort(order, {}, frame);
      result_.findings.Warn(
          "order", episode.index,
          absl::StrCat(path_, " has episode ", episode.index,
                       " out of order; going by frame_index"));
    }
    if (const auto twice = std::ranges::adjacent_find(order, {}, frame);
        twice != order.end()) {
      return absl::DataLossError(
          absl::StrCat(path_, ": rows ", twice[0], " and ", twice[1],
                       " both have frame_index ", frame(*twice),
                       ". Mend or leave out the episode."));
    }
    if (const auto gap = std::ranges::adjacent_find(
            order,
            [&](int64_t a, int64_t b) { return frame(b) > frame(a) + 1; });
        gap != order.end()) {
      result_.findings.Warn(
          "gap", episode.index,
          absl::StrCat(path_, ": frame_index of episode ", episode.index,
                       " jumps from ", frame(gap[0]), " to ", frame(gap[1]),
                       ", and so will action chunks"));
    }
    return absl::OkStatus();
  }

  absl::Status CheckTimes(const std::vector<int64_t>& order) const {
    const std::vector<double>& times = columns_.timestamps;
    if (times.empty()) return absl::OkStatus();
    const auto back = std::ranges::adjacent_find(
        order, [&](int64_t a, int64_t b) { return times[b] < times[a]; });
    if (back == order.end()) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrCat(path_, ": the timestamp goes back from ", times[back[0]],
                     " to ", times[back[1]], " at row ", back[1],
                     ", and no frame_index tells the order; sort the rows"));
  }

  Rows Describe(size_t listed, std::vector<int64_t> order) {
    Rows rows = {
        .listed = listed, .count = std::ssize(order), .first = order[0]};
    rows.regular = !columns_.frames.empty() || !columns_.timestamps.empty();
    bool in_line = true;
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = order[i];
      const auto place = static_cast<double>(i);
      in_line &= row == rows.first + i;
      AddTask(row, rows.tasks);
      rows.regular &= columns_.frames.empty() || columns_.frames[row] == place;
      if (columns_.timestamps.empty()) continue;
      const double drift = std::abs(columns_.timestamps[row] - place / fps_);
      rows.drift = std::fmax(rows.drift, drift);
      rows.regular &= drift * fps_ < 0.5;
    }
    if (!in_line) rows.order = std::move(order);
    if (const Entry& episode = layout_.episodes[listed];
        episode.length.value_or(rows.count) != rows.count) {
      result_.findings.Warn(
          "length", episode.index,
          absl::StrCat("the episode list gives episode ", episode.index, " ",
                       *episode.length, " rows, but ", path_, " has ",
                       rows.count, "; going by the files"));
    }
    return rows;
  }

  void AddTask(int64_t row, std::vector<LeRobotIndex::TaskRun>& runs) const {
    LeRobotIndex::TaskRun own = {1, {}, {}};
    if (!columns_.task_indices.empty())
      own.task_index = Whole(columns_.task_indices[row]);
    if (const auto& texts = columns_.task_texts;
        !texts.values.empty() && texts[row].size() == 1)
      own.text = texts[row][0];
    if (!runs.empty() && runs.back().task_index == own.task_index &&
        runs.back().text == own.text) {
      ++runs.back().length;
    } else {
      runs.push_back(std::move(own));
    }
  }

  void WarnOfUnlisted() {
    if (columns_.by_episode.size() < 2) return;
    for (const auto& [index, rows] : columns_.by_episode) {
      if (Find(index)) continue;
      result_.findings.Warn(
          "unlisted", index,
          absl::StrCat(path_, " has rows of episode ", index,
                       ", which is not listed; leaving it out"));
    }
  }

  const LeRobotLayout& layout_;
  double fps_;
  ScannedFile& result_;
  std::string path_;
  bool only_one_ = false;
  Bookkeeping columns_;
};

}  // namespace

std::map<int64_t, std::vector<int64_t>> RowsByEpisode(
    const std::vector<double>& column) {
  std::map<int64_t, std::vector<int64_t>> rows;
  for (int64_t row = 0; row < std::ssize(column); ++row) {
    if (const auto episode = Whole(column[row])) rows[*episode].push_back(row);
  }
  return rows;
}

ScannedFile ScanDataFile(const LeRobotLayout& layout, double fps,
                         const fs::path& path,
                         const std::vector<size_t>& episodes) {
  ScannedFile result = {{path}};
  FileScan(layout, fps, result).Run(episodes);
  return result;
}

}  // namespace vla

// Finding each episode's rows in the data files.
#include <algorithm>

#include <utility>

#include "worker/data/lerobot_data_file.h"
#include "worker/data/parallel.h"

namespace vla {
namespace {

using Entry = LeRobotLayout::Episode;
using Rows = LeRobotIndex::Rows;

class RowFinder {
 public:
  RowFinder(const LeRobotLayout& layout, LeRobotIndex& index,
            Findings& findings)
      : layout_(layout), index_(index), findings_(findings) {}

  void Run() {
    std::map<std::string, std::vector<size_t>> by_file;
    for (size_t i = 0; i < layout_.episodes.size(); ++i) {
      const Entry& episode = layout_.episodes[i];
      if (episode.data_file.ok()) {
        by_file[episode.data_file->native()].push_back(i);
      } else if (episode.wanted) {
        lost_[i] = episode.data_file.status();
      }
    }
    Scan(by_file);
    if (!lost_.empty() && layout_.shared_files) Scan(Relocate());
    std::map<std::string, std::vector<int64_t>> by_error;
    for (const auto& [listed, error] : lost_)
      by_error[error.ToString()].push_back(layout_.episodes[listed].index);
    for (const auto& [listed, error] : lost_) {
      if (const auto group = by_error.extract(error.ToString()))
        findings_.Fail(WithContext(error, Numbered("episode", group.mapped())));
    }
    ListEpisodes();
  }

 private:
  void Scan(const std::map<std::string, std::vector<size_t>>& by_file) {
    std::vector<std::string> paths;
    for (const auto& [path, episodes] : by_file) {
      if (std::ranges::any_of(
              episodes, [&](size_t i) { return layout_.episodes[i].wanted; }))
        paths.push_back(path);
    }
    std::vector<ScannedFile> scans(paths.size());
    ParallelFor(scans.size(), [&](size_t i) {
      scans[i] =
          ScanDataFile(layout_, index_.fps, paths[i], by_file.at(paths[i]));
    });
    for (ScannedFile& scan : scans) {
      findings_.Add(scan.findings);
      lost_.insert(scan.lost.begin(), scan.lost.end());
      if (scan.found.empty()) continue;
      for (Rows& rows : scan.found) {
        rows.file = index_.data_files.size();
        index_.rows.push_back(std::move(rows));
      }
      index_.data_files.push_back(std::move(scan.file));
      fields_.push_back(std::move(scan.fields));
    }
  }

  // A merge may leave the old file numbers in the episode list.
  std::map<std::string, std::vector<size_t>> Relocate() {
    const std::vector<fs::path>& paths = layout_.data_files;
    std::multimap<int64_t, std::pair<const fs::path*, int64_t>> holders;
    for (const fs::path& path : paths) {
      const auto file = ParquetFile::Open(path);
      const auto column =
          file.ok() ? file->ReadScalars("episode_index") : file.status();
      if (!column.ok()) continue;
      for (const auto& [index, rows] : RowsByEpisode(*column))
        holders.emplace(index, std::pair(&path, std::ssize(rows)));
    }
    std::map<std::string, std::vector<size_t>> by_file;
    std::erase_if(lost_, [&](const auto& entry) {
      const Entry& episode = layout_.episodes[entry.first];
      if (absl::IsDataLoss(entry.second) || holders.count(episode.index) != 1)
        return false;
      const auto [path, count] = holders.find(episode.index)->second;
      if (episode.length.value_or(count) != count) return false;
      by_file[path->native()].push_back(entry.first);
      findings_.Warn(
          "moved", episode.index,
          absl::StrCat("the episode list does not lead to the rows "
                       "of episode ",
                       episode.index, "; they are in ", path->string()));
      return true;
    });
    return by_file;
  }

  void ListEpisodes() {
    std::ranges::sort(index_.rows, {}, &Rows::listed);
    std::map<std::string, size_t> columns;
    int64_t next_row = 0;
    for (const Rows& rows : index_.rows) {
      const size_t position = index_.episodes.size();
      index_.data_files[rows.file].episodes.push_back(position);
      index_.episodes.push_back(
          {layout_.episodes[rows.listed].index, next_row, rows.count});
      next_row += rows.count;
      for (const ParquetFile::Field& field :
           std::exchange(fields_[rows.file], {})) {
        const auto [entry, added] = columns.emplace(field.name, columns.size());
        if (added)
          index_.columns.push_back(
              {field, position, std::vector<bool>(fields_.size())});
        index_.columns[entry->second].in_file[rows.file] = true;
      }
    }
  }

  const LeRobotLayout& layout_;
  LeRobotIndex& index_;
  Findings& findings_;
  // Parallel to the index's data files.
  std::vector<std::vector<ParquetFile::Field>> fields_;
  // By position in the layout.
  std::map<size_t, absl::Status> lost_;
};

}  // namespace

void FindRows(const LeRobotLayout& layout, LeRobotIndex& index,
              Findings& findings) {
  RowFinder(layout, index, findings).Run();
}

}  // namespace vla

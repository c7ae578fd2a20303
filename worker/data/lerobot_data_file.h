// Finding episodes in one data file, by its bookkeeping columns.
#ifndef VLA_WORKER_DATA_LEROBOT_DATA_FILE_H_
#define VLA_WORKER_DATA_LEROBOT_DATA_FILE_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "worker/data/lerobot_index.h"

namespace vla {

struct ScannedFile {
  LeRobotIndex::DataFile file;
  std::vector<ParquetFile::Field> fields = {};
  std::vector<LeRobotIndex::Rows> found = {};
  // Episodes that are not here, each with the error if it is nowhere else.
  std::vector<std::pair<size_t, absl::Status>> lost = {};
  Findings findings = {};
};

// `episodes` are all that the layout puts in the file, as positions in it.
ScannedFile ScanDataFile(const LeRobotLayout& layout, double fps,
                         const fs::path& path,
                         const std::vector<size_t>& episodes);

// From an episode_index column.
std::map<int64_t, std::vector<int64_t>> RowsByEpisode(
    const std::vector<double>& column);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_DATA_FILE_H_

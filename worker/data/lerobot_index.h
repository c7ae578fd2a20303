// Where every row and frame of a LeRobot data set is, found by checking the
// layout against the files. The files are the authority.
#ifndef VLA_WORKER_DATA_LEROBOT_INDEX_H_
#define VLA_WORKER_DATA_LEROBOT_INDEX_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/lerobot_layout.h"
#include "worker/data/video.h"

namespace vla {

struct LeRobotIndex {
  struct DataFile {
    fs::path path;
    std::vector<int64_t> group_starts;
    // Positions in `episodes`.
    std::vector<size_t> episodes;
  };
  struct Rows {
    size_t file;
    int64_t first;
  };
  struct Frames {
    const Video* video;
    int64_t first;
  };

  std::vector<Episode> episodes;
  std::vector<DataFile> data_files;
  std::map<fs::path, std::unique_ptr<Video>> videos;

  // These run parallel to `episodes`. A declared camera with no files at all is
  // left out.
  std::vector<Rows> rows;
  std::map<std::string, std::vector<Frames>> frames_by_camera;

  std::vector<std::string> warnings;
};

// Row i of an episode goes with frame i of its clip. Refuses an episode where
// that is in doubt.
absl::StatusOr<LeRobotIndex> IndexLeRobotFiles(const LeRobotLayout& layout);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_INDEX_H_

// Where every row and frame of a LeRobot data set is, found by checking the
// layout against the files. The files are the authority.
#ifndef VLA_WORKER_DATA_LEROBOT_INDEX_H_
#define VLA_WORKER_DATA_LEROBOT_INDEX_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/data/lerobot_layout.h"
#include "worker/data/parquet_file.h"
#include "worker/data/video.h"

namespace vla {

struct LeRobotIndex {
  struct DataFile {
    fs::path path;
    std::vector<int64_t> group_starts = {};
    // Positions in `episodes`; at least one.
    std::vector<size_t> episodes = {};
  };

  struct Column {
    ParquetFile::Field field;
    // The first episode that has it.
    size_t episode;
    // Parallel to `data_files`.
    std::vector<bool> in_file;
  };

  // Rows that say the same of their task.
  struct TaskRun {
    int64_t length;
    std::optional<int64_t> task_index;
    std::optional<std::string> text;
  };

  struct Rows {
    // In the file.
    int64_t At(int64_t frame) const {
      return order.empty() ? first + frame : order[frame];
    }

    // Positions in the layout's episodes, and in `data_files`.
    size_t listed = 0;
    size_t file = 0;
    int64_t count = 0;
    int64_t first = 0;
    // Empty if the rows follow one another from `first` on.
    std::vector<int64_t> order = {};
    // The furthest that a timestamp is from frame / fps, in seconds.
    double drift = 0;
    // The file says, in at least one way, that row i is at time i / fps, and in
    // none that it is not.
    bool regular = false;
    std::vector<TaskRun> tasks = {};
  };

  struct Frames {
    int64_t At(int64_t frame) const { return first + frame * step; }

    // Null if the episode cannot be paired with its frames.
    const Video* video = nullptr;
    int64_t first = 0;
    // More than 1 where the camera ran at a multiple of the rows' rate.
    int64_t step = 1;
  };

  // "episodes 0-4", for a message.
  std::string EpisodesIn(const DataFile& file) const;

  double fps = 0;
  // The wanted ones whose rows were found.
  std::vector<Episode> episodes;
  std::vector<DataFile> data_files;
  // Of all data files.
  std::vector<Column> columns;
  std::vector<std::unique_ptr<Video>> videos;

  // These run parallel to `episodes`.
  std::vector<Rows> rows;
  std::map<std::string, std::vector<Frames>> frames_by_camera;
};

// Row i of an episode goes with frame i of its clip. An episode for which that
// is in doubt is an error in `findings`.
LeRobotIndex IndexLeRobotFiles(const LeRobotLayout& layout, Findings& findings);

// The two halves of that.
void FindRows(const LeRobotLayout& layout, LeRobotIndex& index,
              Findings& findings);
void FindFrames(const LeRobotLayout& layout, LeRobotIndex& index,
                Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_INDEX_H_

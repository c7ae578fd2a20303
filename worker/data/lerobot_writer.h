#ifndef VLA_WORKER_DATA_LEROBOT_WRITER_H_
#define VLA_WORKER_DATA_LEROBOT_WRITER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/video_writer.h"

namespace vla {

// Writes a LeRobot v3.0 data set, with one file for the rows and one for each
// camera. It keeps the rows in memory, but not the pictures. Not thread-safe.
class LeRobotWriter {
 public:
  // By feature. Pictures are RGB, row by row.
  struct Frame {
    std::map<std::string, std::vector<float>> vectors;
    std::map<std::string, std::vector<uint8_t>> pictures;
  };

  // `contents` has a whole number as its rate, and the features with their
  // sizes and the names of their elements. `root` is an empty folder.
  static absl::StatusOr<LeRobotWriter> Create(fs::path root, std::string robot,
                                              v1::DatasetProfile contents);

  void BeginEpisode(const std::string& task);
  absl::Status Add(const Frame& frame);
  // REQUIRES: there is an episode, and each has a frame.
  absl::Status Finish();

 private:
  LeRobotWriter() = default;

  absl::Status WriteRows() const;
  absl::Status WriteEpisodes() const;
  absl::Status WriteTasks() const;
  absl::Status WriteInfoAndStatistics() const;

  fs::path root_;
  std::string robot_;
  v1::DatasetProfile contents_;
  std::map<std::string, VideoWriter> videos_;
  // For a camera, some pixels of each picture.
  std::map<std::string, Column> columns_;
  std::vector<Episode> episodes_;
  std::vector<std::string> tasks_;
  std::vector<int64_t> task_of_episode_;
  int64_t rows_ = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_WRITER_H_

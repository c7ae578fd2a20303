// What a LeRobot data set's meta/ folder says, and which files that leads to.
// Versions differ only here.
#ifndef VLA_WORKER_DATA_LEROBOT_LAYOUT_H_
#define VLA_WORKER_DATA_LEROBOT_LAYOUT_H_

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/findings.h"

namespace vla {

// meta/info.json. Any of it may be wrong.
struct LeRobotInfo {
  struct Feature {
    bool IsCamera() const { return type == "video" || type == "image"; }

    std::string name;
    std::string type = {};
    std::vector<int64_t> shape = {};
    // Of a vector: there may be too few or too many.
    std::vector<std::string> element_names = {};
    std::string codec = {};
    bool depth = false;
  };

  fs::path path;
  std::string version;
  std::string robot;
  // NaN if it is not given.
  double fps = NAN;
  int64_t chunk_size = 1000;
  std::string data_path;
  std::string video_path;
  // By key, such as "total_frames".
  std::map<std::string, int64_t> totals;
  std::vector<Feature> features;
};

absl::StatusOr<LeRobotInfo> ReadLeRobotInfo(const fs::path& root);

struct LeRobotLayout {
  // An episode's part of a video file, in seconds.
  struct Clip {
    absl::StatusOr<fs::path> file;
    std::optional<double> from = {};
    std::optional<double> to = {};
  };

  struct Episode {
    int64_t index = 0;
    bool wanted = true;
    std::optional<int64_t> length = {};
    std::vector<std::string> tasks = {};
    absl::StatusOr<fs::path> data_file = fs::path();
    // Parallel to `filmed`.
    std::vector<Clip> clips = {};
  };

  fs::path root;
  LeRobotInfo info;
  // Version 3: episodes share files.
  bool shared_files = false;
  // The files of the episode list.
  std::vector<fs::path> lists;
  // By index, with those that are not wanted.
  std::vector<Episode> episodes;
  // The wanted cameras that have video files.
  std::vector<std::string> filmed;
  // All that fit the template, whether an episode leads to them or not.
  std::vector<fs::path> data_files;
};

// Fails only where nothing can be read. Other errors go to `findings`, or to
// the episode that they concern.
absl::StatusOr<LeRobotLayout> ReadLeRobotLayout(const fs::path& root,
                                                const Wanted& wanted,
                                                Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_LAYOUT_H_

// What a LeRobot data set's meta/ folder says. Versions differ only here.
#ifndef VLA_WORKER_DATA_LEROBOT_LAYOUT_H_
#define VLA_WORKER_DATA_LEROBOT_LAYOUT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

struct LeRobotLayout {
  struct Feature {
    enum class Kind : uint8_t { kVector, kVideo, kPictures };
    std::string name;
    Kind kind;
    // Of a vector, as declared: there may be too few or too many.
    std::vector<std::string> element_names = {};
  };

  // An episode's part of a video file, in seconds.
  struct Clip {
    fs::path file;
    double from = 0;
    std::optional<double> to = {};
  };

  struct Episode {
    int64_t index = 0;
    std::optional<int64_t> length = {};
    fs::path data_file = {};
    // By camera.
    std::map<std::string, Clip> clips = {};
  };

  double fps = 0;
  // Version 3: episodes share files.
  bool shared_files = false;
  // In the declared order, without bookkeeping columns and text.
  std::vector<Feature> features;
  // Not among the features: decoded as colours, they would be nonsense.
  std::vector<std::string> depth_cameras;
  // By index.
  std::vector<Episode> episodes;
};

absl::StatusOr<LeRobotLayout> ReadLeRobotLayout(const fs::path& root);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_LAYOUT_H_

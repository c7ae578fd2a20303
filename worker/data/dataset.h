// Recorded episodes, whatever their format on disk.
#ifndef VLA_WORKER_DATA_DATASET_H_
#define VLA_WORKER_DATA_DATASET_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/content_cache.h"
#include "common/base/files.h"
#include "proto/checkpoint.pb.h"
#include "worker/data/image.h"

namespace vla {

// A run of rows. The rows of all episodes are numbered through, in order.
struct Episode {
  // The data set's own number for it.
  int64_t index = 0;
  int64_t first_row = 0;
  int64_t length = 0;
  // The data set's own split keeps it for validation.
  bool held_out = false;
  // Its own rate, in a data set whose episodes may differ in that; or 0.
  double fps = 0;
};

inline int64_t CountRows(const std::vector<Episode>& all) {
  return all.empty() ? 0 : all.back().first_row + all.back().length;
}

// A vector for every row.
struct Column {
  int width = 0;
  std::vector<float> values;
};

// A text for every row.
struct TextColumn {
  std::vector<std::string> texts;
  // Positions in `texts`.
  std::vector<int32_t> rows;
};

// Another name for a feature, or for some of a vector's elements, as GR00T's
// modality.json gives them: "state.left_arm", "video.ego_view".
struct Alias {
  std::string name;
  std::string feature;
  // Of a vector: the elements [begin, end).
  int begin = 0;
  int end = 0;
  // False for elements that already are differences.
  bool absolute = true;
};

// One thread's decoders.
class FrameReader {
 public:
  virtual ~FrameReader() = default;

  // The picture of that row, at its stored size, valid until the next call.
  // `episode` is a position in episodes().
  virtual absl::StatusOr<ImageView> Read(const std::string& camera,
                                         size_t episode, int64_t frame) = 0;
  // A hash of all that decides what Read() gives, found without decoding.
  // Nothing if the picture is not worth keeping, or cannot be read.
  virtual std::optional<ContentKey> KeyOf(const std::string& /*camera*/,
                                          size_t /*episode*/,
                                          int64_t /*frame*/) {
    return std::nullopt;
  }
  // One row of a vector that is too wide to be held whole. `values` has its
  // width. Refuses what ReadColumns() does.
  virtual absl::Status ReadRow(const std::string& vector, size_t episode,
                               int64_t frame, std::span<float> values) = 0;
};

// Thread-safe. Errors name the file, and the episode if there is one.
class Dataset {
 public:
  virtual ~Dataset() = default;

  // The rate and the features, with the widths and sizes that the files have.
  // Instructions are the text kTask.
  virtual const v1::DatasetProfile& contents() const = 0;
  // Each refers to something in contents().
  virtual const std::vector<Alias>& aliases() const = 0;
  // None is empty.
  virtual const std::vector<Episode>& episodes() const = 0;
  // Oddities whose reading was certain.
  virtual const std::vector<std::string>& warnings() const = 0;
  // Changes with the files of the cameras, though it does not read them whole.
  virtual uint32_t CameraFingerprint() const = 0;

  // Refuses values that are missing or not finite.
  virtual absl::StatusOr<std::map<std::string, Column>> ReadColumns(
      const std::vector<std::string>& names) const = 0;
  virtual absl::StatusOr<TextColumn> ReadTexts(
      const std::string& name) const = 0;
  // The data set outlives the reader.
  virtual std::unique_ptr<FrameReader> NewFrameReader() const = 0;
};

// What is not wanted is left out, and so may be damaged or missing.
struct Wanted {
  std::function<bool(int64_t index)> episode = [](int64_t) { return true; };
  std::function<bool(const std::string& name)> camera = [](const std::string&) {
    return true;
  };
  // Refuses a camera whose videos differ in size.
  bool one_size = false;
};

// Opens in place a LeRobot data set of version 2.0, 2.1 or 3.0, a CALVIN folder
// or GR-1's LMDB, or a folder of LeRobot data sets, and checks that every row
// has its frames.
absl::StatusOr<std::unique_ptr<Dataset>> OpenDataset(const fs::path& root,
                                                     const Wanted& wanted = {});

}  // namespace vla

#endif  // VLA_WORKER_DATA_DATASET_H_

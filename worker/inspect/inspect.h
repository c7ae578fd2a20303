// Looking into a data set, for `vlactl data`. docs/cli.md lists the reports'
// keys.
#ifndef VLA_WORKER_INSPECT_INSPECT_H_
#define VLA_WORKER_INSPECT_INSPECT_H_

#include <cstdint>
#include <string>

#include "worker/data/records.h"

namespace vla {

// Every error that would refuse or fail a job, and warnings of what would spoil
// it. `deep` decodes every frame, and not only a sample.
Record CheckDataset(const fs::path& root, bool deep);

// Of as much as can be read. Decodes no video.
absl::StatusOr<Record> DescribeDataset(const fs::path& root);

struct FramePlace {
  // The data set's own number.
  int64_t episode;
  int64_t frame;
  // A camera's name, or the end of it. May be empty if there is only one.
  std::string camera;
};

// Writes the picture that training would read as a PNG file, at its stored
// size.
absl::StatusOr<Record> WriteFrame(const fs::path& root, const FramePlace& place,
                                  const fs::path& to);

}  // namespace vla

#endif  // VLA_WORKER_INSPECT_INSPECT_H_

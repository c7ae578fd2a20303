#ifndef VLA_WORKER_DATA_CALVIN_STORE_H_
#define VLA_WORKER_DATA_CALVIN_STORE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "worker/data/findings.h"
#include "worker/data/image.h"
#include "worker/data/python_values.h"

namespace vla {

// CALVIN's frames, by number, in one of the forms in which they are kept.
// Thread-safe. Errors name the file.
class CalvinStore {
 public:
  // Frames that follow one another, and become an episode.
  struct Run {
    int64_t first = 0;
    int64_t length = 0;
    std::string task = {};
    // Frames of the two halves of the split may have the same numbers.
    bool held_out = false;
  };

  // One thread's access. Arrays have the names of CALVIN's own files, such as
  // "rel_actions". One that a frame lacks is NotFound.
  class Cursor {
   public:
    virtual ~Cursor() = default;

    // `frame` counts from the run's first.
    virtual absl::StatusOr<NumberArray> ReadNumbers(const std::string& array,
                                                    const Run& run,
                                                    int64_t frame) = 0;
    // Valid until the next call.
    virtual absl::StatusOr<ImageView> ReadPicture(const std::string& array,
                                                  const Run& run,
                                                  int64_t frame) = 0;
    // Checks that the run's frames are there, with those cameras, though it
    // reads none. Returns a number that changes with their pictures.
    virtual absl::StatusOr<int64_t> Survey(
        const Run& run, const std::vector<std::string>& cameras) = 0;
  };

  virtual ~CalvinStore() = default;

  virtual std::string format() const = 0;
  // None is empty. A run's position is its episode's number.
  virtual const std::vector<Run>& runs() const = 0;
  // The store outlives it.
  virtual std::unique_ptr<Cursor> NewCursor() const = 0;
};

// A folder of episode_N.npz, or one with such folders training/ and
// validation/.
bool IsCalvinFolder(const fs::path& root);
absl::StatusOr<std::unique_ptr<CalvinStore>> OpenCalvinFolder(
    const fs::path& root, Findings& findings);

// The data.mdb that GR-1's converter writes, or its folder.
bool IsCalvinLmdb(const fs::path& root);
absl::StatusOr<std::unique_ptr<CalvinStore>> OpenCalvinLmdb(
    const fs::path& root, Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_DATA_CALVIN_STORE_H_

#ifndef VLA_SERVER_STORE_SERIES_H_
#define VLA_SERVER_STORE_SERIES_H_

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "proto/summary.pb.h"
#include "server/store/sqlite.h"

namespace vla {

// A job's metrics as they were at one moment, coarse enough to draw.
struct Series {
  struct Restart {
    int attempt;
    // It went on after this one.
    int64_t step;
  };

  // How many steps each point covers.
  int64_t span = 1;
  // By name, the points that have it, in order. They have no name themselves.
  std::map<std::string, std::vector<v1::MetricSummary>> metrics;
  std::vector<Restart> restarts;
  // The steps of those that are kept.
  std::vector<int64_t> checkpoints;
};

// Reads in a time that does not grow with the run, on a connection of its own.
// Thread-safe.
class SeriesReader {
 public:
  struct Window {
    int64_t first_step = 1;
    int64_t last_step = std::numeric_limits<int64_t>::max();
    // At most this many, and one more where the ends cut through points.
    int64_t points = 1000;
  };

  // REQUIRES: a Store has opened the database.
  static absl::StatusOr<std::unique_ptr<SeriesReader>> Open(
      const fs::path& path);
  explicit SeriesReader(Sqlite database) : database_(std::move(database)) {}

  // REQUIRES: `window.points` is positive.
  absl::StatusOr<Series> Read(const std::string& job_id, const Window& window);

 private:
  absl::Mutex mutex_;
  Sqlite database_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace vla

#endif  // VLA_SERVER_STORE_SERIES_H_

#ifndef VLA_SERVER_STORE_HISTORY_H_
#define VLA_SERVER_STORE_HISTORY_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "proto/coordinator.pb.h"
#include "server/store/sqlite.h"

namespace vla {

// Reads jobs' histories a page at a time, on a connection of its own, so that
// it never holds up the Store. Thread-safe.
class History {
 public:
  // REQUIRES: a Store has opened the database.
  static absl::StatusOr<std::unique_ptr<History>> Open(const fs::path& path);
  explicit History(Sqlite database) : database_(std::move(database)) {}

  // Each appends the entries that follow the step, number or id `after`.
  absl::Status Read(const std::string& job_id, int64_t after,
                    v1::ListStepsResponse& page);
  absl::Status Read(const std::string& job_id, int64_t after,
                    v1::ListEpochsResponse& page);
  absl::Status Read(const std::string& job_id, int64_t after,
                    v1::ListCheckpointsResponse& page);
  absl::Status Read(const std::string& job_id, int64_t after,
                    v1::ListEventsResponse& page);
  absl::Status Read(const std::string& job_id, int64_t after,
                    v1::ListLogsResponse& page);
  absl::Status Read(const std::string& job_id, int64_t after,
                    v1::ListEvaluationsResponse& page);

  // The page that ends just before the id `before`.
  absl::Status ReadBefore(const std::string& job_id, int64_t before,
                          v1::ListEventsResponse& page);
  absl::Status ReadBefore(const std::string& job_id, int64_t before,
                          v1::ListLogsResponse& page);

 private:
  template <typename Page, typename Entries>
  absl::Status ReadBackwards(std::string_view table, const std::string& job_id,
                             int64_t before, Page& page, Entries& entries);
  absl::Status ReadPage(std::string_view columns, std::string_view table,
                        std::string_view key, int limit,
                        const std::string& job_id, int64_t after,
                        absl::FunctionRef<void(const Sqlite::Row&)> visit);

  absl::Mutex mutex_;
  Sqlite database_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace vla

#endif  // VLA_SERVER_STORE_HISTORY_H_

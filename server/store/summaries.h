// Summaries of blocks of steps, in levels. A block of span S ends at a multiple
// of S, and is stored once the job has a later step.
#ifndef VLA_SERVER_STORE_SUMMARIES_H_
#define VLA_SERVER_STORE_SUMMARIES_H_

#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "proto/summary.pb.h"
#include "server/store/sqlite.h"

namespace vla {

// A block leaves out the metrics that come after so many.
inline constexpr int kMaxSummarizedMetrics = 1000;

// Stores the blocks that the job's steps have completed.
absl::Status ExtendSummaries(Sqlite& database, std::string_view job_id);

// Forgets those that would not be there if `step` were the job's last.
absl::Status RewindSummaries(Sqlite& database, std::string_view job_id,
                             int64_t step);

// 0 if the job has none.
absl::StatusOr<int64_t> LastStoredStep(Sqlite& database,
                                       std::string_view job_id);

// The steps above `after`, up to and with `last`, in blocks of `span`.
// REQUIRES: `span` is a power of two, of which the others are multiples.
struct BlockRange {
  int64_t after;
  int64_t last;
  int64_t span;
};

// Visits each block that has a step, in order, with the step at which it ends.
// It reads little more than 16 rows for each.
absl::Status SummarizeSteps(
    Sqlite& database, std::string_view job_id, const BlockRange& range,
    absl::FunctionRef<void(int64_t end, const v1::StepSummary&)> visit);

}  // namespace vla

#endif  // VLA_SERVER_STORE_SUMMARIES_H_

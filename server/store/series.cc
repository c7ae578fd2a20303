#include "server/store/series.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "server/store/summaries.h"

namespace vla {
namespace {

absl::Status ReadMarks(Sqlite& database, const std::string& job_id,
                       Series& series) {
  VLA_RETURN_IF_ERROR(database.Query(
      "SELECT number, from_step FROM attempts WHERE job_id = ? AND number > 1 "
      "AND from_step NOT NULL ORDER BY number",
      {job_id}, [&](const Sqlite::Row& row) {
        series.restarts.push_back(
            {static_cast<int>(row.Integer(0)), row.Integer(1)});
      }));
  return database.Query(
      "SELECT step FROM checkpoints WHERE job_id = ? ORDER BY step", {job_id},
      [&](const Sqlite::Row& row) {
        series.checkpoints.push_back(row.Integer(0));
      });
}

}  // namespace

absl::StatusOr<std::unique_ptr<SeriesReader>> SeriesReader::Open(
    const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(Sqlite database, Sqlite::Open(path));
  VLA_RETURN_IF_ERROR(database.RunScript("PRAGMA query_only = ON"));
  return std::make_unique<SeriesReader>(std::move(database));
}

absl::StatusOr<Series> SeriesReader::Read(const std::string& job_id,
                                          const Window& window) {
  const absl::MutexLock lock(mutex_);
  Sqlite& database = database_;
  // Or a restart could replace steps between two of the queries.
  VLA_RETURN_IF_ERROR(database.Run("BEGIN", {}));
  const absl::Cleanup end = [&] { database.Run("COMMIT", {}).IgnoreError(); };

  Series series;
  VLA_RETURN_IF_ERROR(ReadMarks(database, job_id, series));
  VLA_ASSIGN_OR_RETURN(const int64_t stored, LastStoredStep(database, job_id));
  const int64_t after = std::max<int64_t>(window.first_step, 1) - 1;
  const int64_t last = std::min(window.last_step, stored);
  if (last <= after) return series;

  // Points keep their places as the run grows, so a live curve stays still.
  int64_t& span = series.span;
  while ((last - after - 1) / span >= window.points) span *= 2;
  VLA_RETURN_IF_ERROR(SummarizeSteps(
      database, job_id,
      {after / span * span, ((last - 1) / span + 1) * span, span},
      [&](int64_t /*end*/, const v1::StepSummary& block) {
        for (const v1::MetricSummary& metric : block.metrics()) {
          if (std::ssize(series.metrics) < kMaxSummarizedMetrics ||
              series.metrics.contains(metric.name())) {
            series.metrics[metric.name()].emplace_back(metric).clear_name();
          }
        }
      }));
  return series;
}

}  // namespace vla

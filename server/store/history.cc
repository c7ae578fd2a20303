#include "server/store/history.h"

#include <limits>

#include "nlohmann/json.hpp"
#include "proto/state.pb.h"
#include "server/store/unreported.h"

namespace vla {
namespace {

// Pages stay under gRPC's usual limit of 4 MiB.
constexpr int kNumbersPerPage = 2000;
constexpr int kTextsPerPage = 200;
constexpr int kResultsPerPage = 10;

void ParseValues(std::string_view text, v1::Step& step) {
  const auto values = nlohmann::json::parse(text, nullptr, false);
  for (const auto& [name, value] : values.items()) {
    (*step.mutable_values())[name] =
        value.is_number() ? value.get<double>()
                          : std::numeric_limits<double>::quiet_NaN();
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<History>> History::Open(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(Sqlite database, Sqlite::Open(path));
  VLA_RETURN_IF_ERROR(database.RunScript("PRAGMA query_only = ON"));
  return std::make_unique<History>(std::move(database));
}

absl::Status History::ReadPage(
    std::string_view columns, std::string_view table, std::string_view key,
    int limit, const std::string& job_id, int64_t after,
    absl::FunctionRef<void(const Sqlite::Row&)> visit) {
  const absl::MutexLock lock(mutex_);
  return database_.Query(absl::StrCat("SELECT ", key, ", ", columns, " FROM ",
                                      table, " WHERE job_id = ? AND ", key,
                                      " > ? ORDER BY ", key, " LIMIT ?"),
                         {job_id, after, limit}, visit);
}

absl::Status History::Read(const std::string& job_id, int64_t after,
                           v1::ListStepsResponse& page) {
  return ReadPage(absl::StrCat("values_json, ", kStepNumberColumns), "steps",
                  "step", kNumbersPerPage, job_id, after,
                  [&](const Sqlite::Row& row) {
                    v1::Step& step = *page.add_steps();
                    step.set_step(row.Integer(0));
                    ParseValues(row.Bytes(1), step);
                    ReadStepNumbers(row, 2, step);
                  });
}

absl::Status History::Read(const std::string& job_id, int64_t after,
                           v1::ListEpochsResponse& page) {
  return ReadPage("last_step, mean_loss", "epochs", "number", kNumbersPerPage,
                  job_id, after, [&](const Sqlite::Row& row) {
                    v1::Epoch& epoch = *page.add_epochs();
                    epoch.set_number(row.Integer(0));
                    epoch.set_last_step(row.Integer(1));
                    epoch.set_mean_loss(row.Real(2));
                  });
}

absl::Status History::Read(const std::string& job_id, int64_t after,
                           v1::ListCheckpointsResponse& page) {
  return ReadPage("path, bytes", "checkpoints", "step", kTextsPerPage, job_id,
                  after, [&](const Sqlite::Row& row) {
                    v1::Checkpoint& checkpoint = *page.add_checkpoints();
                    checkpoint.set_step(row.Integer(0));
                    checkpoint.set_path(row.Bytes(1));
                    checkpoint.set_bytes(row.Integer(2));
                  });
}

absl::Status History::Read(const std::string& job_id, int64_t after,
                           v1::ListEventsResponse& page) {
  return ReadPage("time_ms, attempt, kind, message", "events", "id",
                  kTextsPerPage, job_id, after, [&](const Sqlite::Row& row) {
                    v1::Event& event = *page.add_events();
                    event.set_id(row.Integer(0));
                    event.set_time_ms(row.Integer(1));
                    event.set_attempt(static_cast<int>(row.Integer(2)));
                    event.set_kind(row.Bytes(3));
                    event.set_message(row.Bytes(4));
                  });
}

absl::Status History::Read(const std::string& job_id, int64_t after,
                           v1::ListLogsResponse& page) {
  return ReadPage("time_ms, attempt, rank, text, evaluation", "logs", "id",
                  kTextsPerPage, job_id, after, [&](const Sqlite::Row& row) {
                    v1::LogLine& line = *page.add_lines();
                    line.set_id(row.Integer(0));
                    line.set_time_ms(row.Integer(1));
                    line.set_attempt(static_cast<int>(row.Integer(2)));
                    line.set_rank(static_cast<int>(row.Integer(3)));
                    line.set_text(row.Bytes(4));
                    line.set_evaluation(row.Integer(5));
                  });
}

absl::Status History::Read(const std::string& job_id, int64_t after,
                           v1::ListEvaluationsResponse& page) {
  bool whole = true;
  VLA_RETURN_IF_ERROR(ReadPage("record", "evaluations", "id", kResultsPerPage,
                               job_id, after, [&](const Sqlite::Row& row) {
                                 v1::EvaluationRecord record;
                                 whole &= record.ParseFromString(row.Bytes(1));
                                 *page.add_evaluations() = record.evaluation();
                               }));
  return whole
             ? absl::OkStatus()
             : absl::DataLossError(
                   "the database holds a damaged evaluation of job " + job_id);
}

template <typename Page, typename Entries>
absl::Status History::ReadBackwards(std::string_view table,
                                    const std::string& job_id, int64_t before,
                                    Page& page, Entries& entries) {
  int64_t after = -1;
  {
    const absl::MutexLock lock(mutex_);
    VLA_RETURN_IF_ERROR(database_.Query(
        absl::StrCat("SELECT id FROM ", table,
                     " WHERE job_id = ? AND id < ? ORDER BY id DESC "
                     "LIMIT 1 OFFSET ?"),
        {job_id, before, kTextsPerPage},
        [&](const Sqlite::Row& row) { after = row.Integer(0); }));
  }
  VLA_RETURN_IF_ERROR(Read(job_id, after, page));
  while (!entries.empty() && entries.rbegin()->id() >= before)
    entries.RemoveLast();
  return absl::OkStatus();
}

absl::Status History::ReadBefore(const std::string& job_id, int64_t before,
                                 v1::ListEventsResponse& page) {
  return ReadBackwards("events", job_id, before, page, *page.mutable_events());
}

absl::Status History::ReadBefore(const std::string& job_id, int64_t before,
                                 v1::ListLogsResponse& page) {
  return ReadBackwards("logs", job_id, before, page, *page.mutable_lines());
}

}  // namespace vla

#include "server/store/schema.h"

#include <array>
#include <cstdint>

#include "common/database/format.h"

namespace vla {
namespace {

// Entry N takes version N to N + 1. One that was released never changes.
constexpr std::array kMigrations = {R"sql(
CREATE TABLE jobs (
  id TEXT PRIMARY KEY,
  sequence INTEGER NOT NULL UNIQUE,
  name TEXT NOT NULL,
  state TEXT NOT NULL,
  step INTEGER NOT NULL,
  record BLOB NOT NULL  -- vla.v1.JobRecord, which the columns above repeat
);
CREATE TABLE attempts (
  job_id TEXT NOT NULL REFERENCES jobs,
  number INTEGER NOT NULL,
  ranks INTEGER NOT NULL,
  started_ms INTEGER NOT NULL,
  ended_ms INTEGER,
  outcome TEXT,
  PRIMARY KEY (job_id, number)
) WITHOUT ROWID;
CREATE TABLE steps (
  job_id TEXT NOT NULL REFERENCES jobs,
  step INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  time_ms INTEGER NOT NULL,
  epoch REAL,
  loss REAL,  -- NULL stands for NaN
  grad_norm REAL,
  lr REAL,
  values_json TEXT NOT NULL,
  PRIMARY KEY (job_id, step)
) WITHOUT ROWID;
CREATE TABLE epochs (
  job_id TEXT NOT NULL REFERENCES jobs,
  number INTEGER NOT NULL,
  last_step INTEGER NOT NULL,
  mean_loss REAL,
  PRIMARY KEY (job_id, number)
) WITHOUT ROWID;
CREATE TABLE checkpoints (
  job_id TEXT NOT NULL REFERENCES jobs,
  step INTEGER NOT NULL,
  path TEXT NOT NULL,
  bytes INTEGER NOT NULL,
  PRIMARY KEY (job_id, step)
) WITHOUT ROWID;
CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  job_id TEXT NOT NULL REFERENCES jobs,
  time_ms INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  kind TEXT NOT NULL,
  message TEXT NOT NULL
);
CREATE INDEX events_by_job ON events (job_id, id);
CREATE TABLE logs (
  id INTEGER PRIMARY KEY,
  job_id TEXT NOT NULL REFERENCES jobs,
  time_ms INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  rank INTEGER NOT NULL,
  text TEXT NOT NULL
);
CREATE INDEX logs_by_job ON logs (job_id, id);
CREATE TABLE workers (
  name TEXT PRIMARY KEY,
  record BLOB NOT NULL  -- vla.v1.WorkerRecord
);
)sql",
                                    R"sql(
CREATE TABLE evaluations (
  job_id TEXT NOT NULL REFERENCES jobs,
  id INTEGER NOT NULL,
  suite TEXT NOT NULL,
  step INTEGER,  -- NULL until the job has saved the checkpoint
  state TEXT NOT NULL,
  values_json TEXT NOT NULL,
  record BLOB NOT NULL,  -- vla.v1.EvaluationRecord, which the columns repeat
  PRIMARY KEY (job_id, id)
);
ALTER TABLE logs ADD COLUMN evaluation INTEGER NOT NULL DEFAULT 0;
)sql",
                                    R"sql(
CREATE TABLE step_summaries (
  job_id TEXT NOT NULL REFERENCES jobs,
  span INTEGER NOT NULL,
  last_step INTEGER NOT NULL,
  record BLOB NOT NULL,  -- vla.v1.StepSummary
  PRIMARY KEY (job_id, span, last_step)
);
ALTER TABLE steps ADD COLUMN unreported INTEGER NOT NULL DEFAULT 0;
ALTER TABLE attempts ADD COLUMN from_step INTEGER;
UPDATE attempts SET from_step = first_step - 1
  FROM (SELECT job_id AS job, attempt, min(step) AS first_step FROM steps
        GROUP BY job_id, attempt)
  WHERE job = job_id AND attempt = number;
)sql"};

static_assert(std::ssize(kMigrations) == kDatabaseFormat);

absl::StatusOr<int64_t> QueryNumber(Sqlite& database, std::string_view sql) {
  int64_t number = 0;
  VLA_RETURN_IF_ERROR(database.Query(
      sql, {}, [&](const Sqlite::Row& row) { number = row.Integer(0); }));
  return number;
}

}  // namespace

absl::Status MigrateSchema(Sqlite& database) {
  VLA_ASSIGN_OR_RETURN(const int64_t version,
                       QueryNumber(database, "PRAGMA user_version"));
  VLA_ASSIGN_OR_RETURN(const int64_t application,
                       QueryNumber(database, "PRAGMA application_id"));
  VLA_ASSIGN_OR_RETURN(
      const int64_t tables,
      QueryNumber(database, "SELECT count(*) FROM sqlite_schema"));
  if (application != kApplicationId && (tables > 0 || version != 0)) {
    return absl::FailedPreconditionError(
        absl::StrCat(database.path().string(),
                     " belongs to another program. Choose another VLA_HOME."));
  }
  const int64_t newest = std::ssize(kMigrations);
  if (version < 0 || version > newest) {
    return absl::FailedPreconditionError(
        absl::StrCat(database.path().string(), " has format version ", version,
                     ", and this release reads up to ", newest,
                     ". Run the newer release, or choose another VLA_HOME."));
  }
  if (version == newest) return absl::OkStatus();
  return database.Transaction([&] {
    for (int64_t from = version; from < newest; ++from) {
      VLA_RETURN_IF_ERROR(database.RunScript(kMigrations[from]));
    }
    return database.RunScript(
        absl::StrCat("PRAGMA application_id = ", kApplicationId,
                     "; PRAGMA user_version = ", newest));
  });
}

}  // namespace vla

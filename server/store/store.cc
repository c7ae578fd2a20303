#include "server/store/store.h"

#include <set>
#include <string>
#include <variant>

#include "common/job/job_state.h"
#include "nlohmann/json.hpp"
#include "server/store/schema.h"
#include "server/store/summaries.h"
#include "server/store/unreported.h"

namespace vla {
namespace {

std::string ValuesJson(
    const google::protobuf::Map<std::string, double>& values) {
  nlohmann::json object = nlohmann::json::object();
  for (const auto& [name, value] : values) object[name] = value;
  return object.dump();
}

// Applies one change to a job's history.
struct HistoryWriter {
  absl::Status operator()(const row::BeginAttempt& attempt) const {
    return database.Run(
        "INSERT INTO attempts (job_id, number, ranks, started_ms) "
        "VALUES (?, ?, ?, ?)",
        {job, attempt.number, attempt.ranks, attempt.time_ms});
  }

  absl::Status operator()(const row::EndAttempt& attempt) const {
    return database.Run(
        "UPDATE attempts SET ended_ms = ?, outcome = ? "
        "WHERE job_id = ? AND number = ?",
        {attempt.time_ms, attempt.outcome, job, attempt.number});
  }

  absl::Status operator()(const row::AddStep& added) const {
    const v1::Step& step = added.step;
    return database.Run(
        "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {job, step.step(), added.attempt, added.time_ms, step.epoch(),
         step.loss(), step.grad_norm(), step.lr(), ValuesJson(step.values()),
         UnreportedBits(step)});
  }

  absl::Status operator()(const row::CloseEpoch& epoch) const {
    return database.Run(
        "INSERT OR REPLACE INTO epochs "
        "SELECT ?1, ?2, ?3, avg(loss) FROM steps "
        "WHERE job_id = ?1 AND step <= ?3 AND step > ifnull(("
        "  SELECT last_step FROM epochs WHERE job_id = ?1 "
        "  ORDER BY number DESC LIMIT 1), 0)",
        {job, epoch.number, epoch.last_step});
  }

  absl::Status operator()(const row::Rewind& rewind) const {
    VLA_RETURN_IF_ERROR(database.Run(
        "DELETE FROM steps WHERE job_id = ? AND step > ?", {job, rewind.step}));
    VLA_RETURN_IF_ERROR(RewindSummaries(database, job, rewind.step));
    if (rewind.keeps_epochs) return absl::OkStatus();
    VLA_RETURN_IF_ERROR(database.Run(
        "UPDATE attempts SET from_step = ?2 WHERE job_id = ?1 AND number = "
        "(SELECT max(number) FROM attempts WHERE job_id = ?1)",
        {job, rewind.step}));
    return database.Run("DELETE FROM epochs WHERE job_id = ? AND last_step > ?",
                        {job, rewind.step});
  }

  absl::Status operator()(const row::AddCheckpoint& added) const {
    const v1::Checkpoint& checkpoint = added.checkpoint;
    return database.Run(
        "INSERT INTO checkpoints VALUES (?, ?, ?, ?)",
        {job, checkpoint.step(), checkpoint.path(), checkpoint.bytes()});
  }

  absl::Status operator()(const row::RemoveCheckpoint& removed) const {
    return database.Run("DELETE FROM checkpoints WHERE job_id = ? AND step = ?",
                        {job, removed.step});
  }

  absl::Status operator()(const v1::Event& event) const {
    return database.Run(
        "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)",
        {job, event.time_ms(), event.attempt(), event.kind(), event.message()});
  }

  absl::Status operator()(const v1::LogLine& line) const {
    return database.Run("INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                        {job, line.time_ms(), line.attempt(), line.rank(),
                         line.text(), line.evaluation()});
  }

  absl::Status operator()(const v1::EvaluationRecord& record) const {
    const v1::Evaluation& evaluation = record.evaluation();
    return database.Run(
        "INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?, nullif(?, -1), ?, "
        "?, ?)",
        {job, evaluation.id(), evaluation.suite(),
         evaluation.has_step() ? evaluation.step() : -1,
         StateName(evaluation.state()),
         ValuesJson(evaluation.result().values()),
         Sqlite::Blob{record.SerializeAsString()}});
  }

  Sqlite& database;
  std::string_view job;
};

absl::Status Write(Sqlite& database, const Effects& effects) {
  for (const v1::JobRecord& record : effects.jobs) {
    const v1::JobStatus& status = record.status();
    VLA_RETURN_IF_ERROR(
        database.Run("INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
                     "ON CONFLICT (id) DO UPDATE SET name = ?3, state = ?4, "
                     "step = ?5, record = ?6",
                     {status.id(), record.sequence(), status.job().name(),
                      StateName(status.state()), status.step(),
                      Sqlite::Blob{record.SerializeAsString()}}));
  }
  std::set<std::string_view> stepped;
  for (const auto& [job_id, change] : effects.history) {
    VLA_RETURN_IF_ERROR(std::visit(HistoryWriter{database, job_id}, change));
    if (std::holds_alternative<row::AddStep>(change)) stepped.insert(job_id);
  }
  for (const std::string_view id : stepped)
    VLA_RETURN_IF_ERROR(ExtendSummaries(database, id));
  for (const std::string& id : effects.removed_jobs) {
    for (const char* table :
         {"attempts", "steps", "epochs", "checkpoints", "evaluations", "events",
          "logs", "step_summaries"}) {
      VLA_RETURN_IF_ERROR(database.Run(
          absl::StrCat("DELETE FROM ", table, " WHERE job_id = ?"), {id}));
    }
    VLA_RETURN_IF_ERROR(database.Run("DELETE FROM jobs WHERE id = ?", {id}));
  }
  for (const v1::WorkerRecord& record : effects.workers) {
    VLA_RETURN_IF_ERROR(database.Run(
        "INSERT OR REPLACE INTO workers VALUES (?, ?)",
        {record.identity().name(), Sqlite::Blob{record.SerializeAsString()}}));
  }
  for (const std::string& name : effects.removed_workers) {
    VLA_RETURN_IF_ERROR(
        database.Run("DELETE FROM workers WHERE name = ?", {name}));
  }
  return absl::OkStatus();
}

// Of the steps that an earlier release, or another program, has stored.
absl::Status CatchUpOnSummaries(Sqlite& database) {
  std::vector<std::string> ids;
  VLA_RETURN_IF_ERROR(database.Query(
      "SELECT id FROM jobs", {},
      [&](const Sqlite::Row& row) { ids.emplace_back(row.Bytes(0)); }));
  for (const std::string& id : ids) {
    VLA_RETURN_IF_ERROR(
        database.Transaction([&] { return ExtendSummaries(database, id); }));
  }
  return absl::OkStatus();
}

// `add` gives the message that a row's first column is parsed into.
template <typename Add>
absl::Status LoadRecords(Sqlite& database, std::string_view sql, Add add) {
  bool whole = true;
  VLA_RETURN_IF_ERROR(database.Query(sql, {}, [&](const Sqlite::Row& row) {
    whole &= add(row)->ParseFromString(row.Bytes(0));
  }));
  if (whole) return absl::OkStatus();
  return absl::DataLossError(database.path().string() +
                             " holds a damaged record. Restore a copy of it, "
                             "or choose another VLA_HOME.");
}

}  // namespace

absl::StatusOr<Store> Store::Open(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(Sqlite database, Sqlite::Open(path));
  VLA_RETURN_IF_ERROR(MigrateSchema(database));
  // Workers drop what we acknowledge, so even steps are synced. Reports that
  // arrive during one sync share the next.
  VLA_RETURN_IF_ERROR(
      database.RunScript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                         "PRAGMA foreign_keys = ON"));
  VLA_RETURN_IF_ERROR(CatchUpOnSummaries(database));
  return Store(std::move(database));
}

absl::StatusOr<Snapshot> Store::Load() {
  Snapshot snapshot;
  VLA_RETURN_IF_ERROR(LoadRecords(
      database_, "SELECT record FROM jobs ORDER BY sequence",
      [&](const Sqlite::Row&) { return &snapshot.jobs.emplace_back(); }));
  VLA_RETURN_IF_ERROR(LoadRecords(
      database_, "SELECT record FROM workers",
      [&](const Sqlite::Row&) { return &snapshot.workers.emplace_back(); }));
  VLA_RETURN_IF_ERROR(LoadRecords(
      database_,
      "SELECT record, job_id FROM evaluations WHERE state IN ('queued', "
      "'running') OR rowid IN ("
      "  SELECT first_value(rowid) OVER (PARTITION BY job_id, suite ORDER BY "
      "step DESC, id DESC) "
      "  FROM evaluations WHERE state = 'succeeded')",
      [&](const Sqlite::Row& row) {
        return &snapshot.evaluations[std::string(row.Bytes(1))].emplace_back();
      }));
  VLA_RETURN_IF_ERROR(database_.Query(
      "SELECT job_id, step, path, bytes FROM checkpoints ORDER BY job_id, step",
      {}, [&](const Sqlite::Row& row) {
        v1::Checkpoint& checkpoint =
            snapshot.checkpoints[std::string(row.Bytes(0))].emplace_back();
        checkpoint.set_step(row.Integer(1));
        checkpoint.set_path(row.Bytes(2));
        checkpoint.set_bytes(row.Integer(3));
      }));
  return snapshot;
}

absl::Status Store::Commit(const Effects& effects) {
  if (effects.jobs.empty() && effects.history.empty() &&
      effects.workers.empty() && effects.removed_workers.empty()) {
    return absl::OkStatus();
  }
  return database_.Transaction([&] { return Write(database_, effects); });
}

}  // namespace vla

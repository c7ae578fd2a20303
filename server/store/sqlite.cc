#include "server/store/sqlite.h"

#include <sqlite3.h>

#include <limits>

#include "absl/cleanup/cleanup.h"

namespace vla {
namespace {

struct Binder {
  int operator()(int64_t value) const {
    return sqlite3_bind_int64(statement, index, value);
  }
  int operator()(double value) const {
    return sqlite3_bind_double(statement, index, value);
  }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  int operator()(Sqlite::Blob blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(),
                               blob.bytes.size(), SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

}  // namespace

int64_t Sqlite::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

double Sqlite::Row::Real(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  return sqlite3_column_double(statement_, column);
}

std::string_view Sqlite::Row::Bytes(int column) const {
  const void* bytes = sqlite3_column_blob(statement_, column);
  return {static_cast<const char*>(bytes),
          static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Sqlite::Closer::operator()(sqlite3* connection) const {
  sqlite3_close_v2(connection);
}

void Sqlite::Closer::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

absl::StatusOr<Sqlite> Sqlite::Open(const fs::path& path) {
  Sqlite database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int result = sqlite3_open(path.c_str(), &connection);
  database.connection_.reset(connection);
  if (result != SQLITE_OK) return database.LastError();
  sqlite3_busy_timeout(connection, 60'000);
  return database;
}

absl::Status Sqlite::LastError() const {
  return absl::InternalError(
      absl::StrCat(path_.string(), ": ", sqlite3_errmsg(connection_.get())));
}

absl::Status Sqlite::RunScript(const std::string& sql) {
  const int result =
      sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  return result == SQLITE_OK ? absl::OkStatus() : LastError();
}

absl::Status Sqlite::Run(std::string_view sql,
                         std::initializer_list<Value> values) {
  return Query(sql, values, [](const Row&) {});
}

absl::Status Sqlite::Query(std::string_view sql,
                           std::initializer_list<Value> values,
                           absl::FunctionRef<void(const Row&)> visit) {
  auto& prepared = statements_[sql];
  sqlite3_stmt* statement = prepared.get();
  if (statement == nullptr) {
    if (sqlite3_prepare_v2(connection_.get(), sql.data(),
                           static_cast<int>(sql.size()), &statement,
                           nullptr) != SQLITE_OK) {
      return LastError();
    }
    prepared.reset(statement);
  }
  const absl::Cleanup reset = [&] { sqlite3_reset(statement); };

  int index = 0;
  for (const Value& value : values) {
    if (std::visit(Binder{statement, ++index}, value) != SQLITE_OK) {
      return LastError();
    }
  }
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW)
    visit(Row(statement));
  return result == SQLITE_DONE ? absl::OkStatus() : LastError();
}

absl::Status Sqlite::Transaction(absl::FunctionRef<absl::Status()> body) {
  VLA_RETURN_IF_ERROR(Run("BEGIN IMMEDIATE", {}));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT", {});
  // Some errors have rolled back already.
  if (!status.ok()) Run("ROLLBACK", {}).IgnoreError();
  return status;
}

}  // namespace vla

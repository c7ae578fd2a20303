#include "common/database/copy.h"

#include <sqlite3.h>

#include <memory>
#include <string>
#include <system_error>

#include "common/base/text.h"
#include "common/database/format.h"

namespace vla {
namespace {

constexpr int kPagesPerStep = 1024;
// Left free, since a coordinator that cannot commit stops.
constexpr int64_t kSpareBytes = 64'000'000;

using Connection = std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)>;

absl::Status LastError(const Connection& connection) {
  return absl::InternalError(
      absl::StrCat(sqlite3_db_filename(connection.get(), "main"), ": ",
                   sqlite3_errmsg(connection.get())));
}

absl::StatusOr<Connection> Connect(const fs::path& path, int flags) {
  sqlite3* opened = nullptr;
  const int result = sqlite3_open_v2(path.c_str(), &opened, flags, nullptr);
  Connection connection(opened, sqlite3_close_v2);
  if (result != SQLITE_OK) {
    return absl::InternalError(
        absl::StrCat(path.string(), ": ", sqlite3_errstr(result)));
  }
  sqlite3_busy_timeout(opened, 60'000);
  return connection;
}

// The first value of the last row that the statements give.
absl::StatusOr<std::string> Ask(const Connection& connection, const char* sql) {
  std::string answer;
  const auto keep = [](void* kept, int, char** values, char**) {
    *static_cast<std::string*>(kept) = values[0] ? values[0] : "";
    return 0;
  };
  if (sqlite3_exec(connection.get(), sql, keep, &answer, nullptr) != SQLITE_OK)
    return LastError(connection);
  return answer;
}

absl::StatusOr<int64_t> AskNumber(const Connection& connection,
                                  const char* sql) {
  VLA_ASSIGN_OR_RETURN(const std::string answer, Ask(connection, sql));
  return std::stoll(answer);
}

absl::Status CheckRoom(const fs::path& folder, int64_t bytes) {
  std::error_code error;
  const auto room = static_cast<int64_t>(fs::space(folder, error).available);
  if (error || room >= bytes + kSpareBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the copy needs ", FormatBytes(bytes + kSpareBytes), " in ",
                   folder.string(), ", which has ", FormatBytes(room),
                   " free; make room there"));
}

}  // namespace

absl::Status CopyDatabase(const fs::path& from, const fs::path& to,
                          absl::FunctionRef<bool()> wanted) {
  VLA_ASSIGN_OR_RETURN(const Connection source,
                       Connect(from, SQLITE_OPEN_READONLY));
  // Outside a transaction, every commit would make the copy start over.
  VLA_ASSIGN_OR_RETURN(
      const int64_t bytes,
      AskNumber(source,
                "BEGIN; SELECT count(*) FROM sqlite_schema; SELECT page_count "
                "* page_size FROM pragma_page_count, pragma_page_size"));
  VLA_RETURN_IF_ERROR(CheckRoom(to.parent_path(), bytes));
  VLA_ASSIGN_OR_RETURN(const Connection copy,
                       Connect(to, SQLITE_OPEN_READWRITE));
  VLA_RETURN_IF_ERROR(
      Ask(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
          .status());
  sqlite3_backup* backup =
      sqlite3_backup_init(copy.get(), "main", source.get(), "main");
  if (backup == nullptr) return LastError(copy);
  int result = SQLITE_OK;
  while (result == SQLITE_OK && wanted())
    result = sqlite3_backup_step(backup, kPagesPerStep);
  sqlite3_backup_finish(backup);
  if (result == SQLITE_OK) return absl::CancelledError();
  if (result != SQLITE_DONE) {
    return absl::InternalError(absl::StrCat("cannot copy ", from.string(),
                                            " to ", to.string(), ": ",
                                            sqlite3_errstr(result)));
  }
  // It has the source's mark for WAL, and would want that file beside it.
  return Ask(copy,
             "SELECT count(*) FROM sqlite_schema; PRAGMA journal_mode = DELETE")
      .status();
}

absl::StatusOr<DatabaseSummary> VerifyDatabase(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const Connection copy,
                       Connect(path, SQLITE_OPEN_READONLY));
  VLA_ASSIGN_OR_RETURN(const int64_t application,
                       AskNumber(copy, "PRAGMA application_id"));
  if (application != kApplicationId)
    return absl::DataLossError("it is not a coordinator's database");
  VLA_ASSIGN_OR_RETURN(const std::string verdict,
                       Ask(copy, "PRAGMA integrity_check(1)"));
  if (verdict != "ok") return absl::DataLossError(verdict);
  VLA_ASSIGN_OR_RETURN(const int64_t format,
                       AskNumber(copy, "PRAGMA user_version"));
  VLA_ASSIGN_OR_RETURN(const int64_t jobs,
                       AskNumber(copy, "SELECT count(*) FROM jobs"));
  return DatabaseSummary{format, jobs};
}

}  // namespace vla

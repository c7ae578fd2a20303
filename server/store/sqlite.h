// A thin layer over SQLite. Values are always bound, never spliced into SQL.
#ifndef VLA_SERVER_STORE_SQLITE_H_
#define VLA_SERVER_STORE_SQLITE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "common/base/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace vla {

// One connection. Not thread-safe. Errors name the file.
class Sqlite {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, double, std::string_view, Blob>;

  // Valid only while it is being visited.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    int64_t Integer(int column) const;
    // NaN for NULL, which is how SQLite stores a NaN.
    double Real(int column) const;
    std::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static absl::StatusOr<Sqlite> Open(const fs::path& path);

  const fs::path& path() const { return path_; }

  // Any number of statements, with no parameters.
  absl::Status RunScript(const std::string& sql);

  // One statement, which stays prepared.
  absl::Status Run(std::string_view sql, std::initializer_list<Value> values);
  absl::Status Query(std::string_view sql, std::initializer_list<Value> values,
                     absl::FunctionRef<void(const Row&)> visit);

  // Commits if `body` succeeds, and otherwise leaves no trace.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Sqlite() = default;
  absl::Status LastError() const;

  fs::path path_;
  std::unique_ptr<sqlite3, Closer> connection_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>>
      statements_;
};

}  // namespace vla

#endif  // VLA_SERVER_STORE_SQLITE_H_

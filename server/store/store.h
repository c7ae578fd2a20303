#ifndef VLA_SERVER_STORE_STORE_H_
#define VLA_SERVER_STORE_STORE_H_

#include <utility>

#include "server/core/effects.h"
#include "server/store/sqlite.h"

namespace vla {

// The one writer of the coordinator's database. Not thread-safe.
class Store {
 public:
  // Makes or migrates the database. The caller keeps other processes out.
  static absl::StatusOr<Store> Open(const fs::path& path);

  absl::StatusOr<Snapshot> Load();

  // Stores all of it or none, and returns once a power cut cannot undo it.
  absl::Status Commit(const Effects& effects);

 private:
  explicit Store(Sqlite database) : database_(std::move(database)) {}

  Sqlite database_;
};

}  // namespace vla

#endif  // VLA_SERVER_STORE_STORE_H_

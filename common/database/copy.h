// Copies of the coordinator's database, for backups.
#ifndef VLA_COMMON_DATABASE_COPY_H_
#define VLA_COMMON_DATABASE_COPY_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "common/base/files.h"

namespace vla {

// Writes the database as it is at this moment into the empty file `to`, which
// needs no other file beside it and is not synced. Writers go on meanwhile.
// Refuses to fill the disk, and gives up once `wanted` is false.
absl::Status CopyDatabase(const fs::path& from, const fs::path& to,
                          absl::FunctionRef<bool()> wanted);

struct DatabaseSummary {
  int64_t format;
  int64_t jobs;
};

// Reads all of a copy. Fails unless it is a coordinator's, and sound.
absl::StatusOr<DatabaseSummary> VerifyDatabase(const fs::path& path);

}  // namespace vla

#endif  // VLA_COMMON_DATABASE_COPY_H_

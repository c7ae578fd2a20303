#ifndef VLA_COMMON_BASE_FILE_LOCK_H_
#define VLA_COMMON_BASE_FILE_LOCK_H_

#include <sys/types.h>

#include <optional>
#include <utility>

#include "common/base/files.h"

namespace vla {

// Keeps other processes out for as long as it, and its process, lives. Unlike a
// pid file it cannot go stale. A holder must not open the file in any other
// way.
class FileLock {
 public:
  // Waits for the lock.
  static absl::StatusOr<FileLock> Acquire(const fs::path& path);
  // AlreadyExists if another process has the lock.
  static absl::StatusOr<FileLock> TryAcquire(const fs::path& path);

  // The other process that has the lock, if any.
  static std::optional<pid_t> Holder(const fs::path& path);

 private:
  explicit FileLock(Descriptor fd) : fd_(std::move(fd)) {}
  static absl::StatusOr<FileLock> Lock(const fs::path& path, int command);

  Descriptor fd_;
};

}  // namespace vla

#endif  // VLA_COMMON_BASE_FILE_LOCK_H_

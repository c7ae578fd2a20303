#include "common/base/file_lock.h"

#include <fcntl.h>

#include <cerrno>

namespace vla {
namespace {

struct flock WholeFile() {
  struct flock lock = {};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  return lock;
}

}  // namespace

absl::StatusOr<FileLock> FileLock::Acquire(const fs::path& path) {
  return Lock(path, F_SETLKW);
}

absl::StatusOr<FileLock> FileLock::TryAcquire(const fs::path& path) {
  return Lock(path, F_SETLK);
}

absl::StatusOr<FileLock> FileLock::Lock(const fs::path& path, int command) {
  VLA_ASSIGN_OR_RETURN(Descriptor fd, OpenFile(path, O_RDWR | O_CREAT, 0600));
  struct flock lock = WholeFile();
  if (TEMP_FAILURE_RETRY(fcntl(fd.get(), command, &lock)) == 0) {
    return FileLock(std::move(fd));
  }
  if (errno != EAGAIN && errno != EACCES) return FileError("lock", path);
  return absl::AlreadyExistsError(absl::StrCat(
      "process ", Holder(path).value_or(0), " holds ", path.string()));
}

std::optional<pid_t> FileLock::Holder(const fs::path& path) {
  const absl::StatusOr<Descriptor> fd = OpenFile(path, O_RDONLY);
  struct flock lock = WholeFile();
  if (!fd.ok() || fcntl(fd->get(), F_GETLK, &lock) != 0 ||
      lock.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return lock.l_pid;
}

}  // namespace vla

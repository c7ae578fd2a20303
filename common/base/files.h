// Reading files, and writing them so that they survive a power cut. Every error
// names the path.
#ifndef VLA_COMMON_BASE_FILES_H_
#define VLA_COMMON_BASE_FILES_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/functional/function_ref.h"
#include "common/base/descriptor.h"
#include "common/base/status.h"

namespace vla {

namespace fs = std::filesystem;

// The status for `errno`: "cannot ACTION PATH: reason".
absl::Status FileError(std::string_view action, const fs::path& path);

// open(2) with O_CLOEXEC.
absl::StatusOr<Descriptor> OpenFile(const fs::path& path, int flags,
                                    mode_t mode = 0666);

// Refuses a file of more than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes);

// Random access to one file. Thread-safe.
class FileReader {
 public:
  static absl::StatusOr<FileReader> Open(const fs::path& path);

  const fs::path& path() const { return path_; }
  int64_t size() const { return size_; }

  // Fills all of `out`, or fails.
  absl::Status Read(int64_t offset, std::span<char> out) const;
  absl::StatusOr<uint32_t> Crc32c() const;

 private:
  FileReader(fs::path path, Descriptor fd, int64_t size);

  fs::path path_;
  Descriptor fd_;
  int64_t size_;
};

// Writes one file from its start to its end, and sums it on the way.
class FileWriter {
 public:
  static absl::StatusOr<FileWriter> Create(const fs::path& path,
                                           mode_t mode = 0666);

  absl::Status Append(std::string_view bytes);
  // Only after this is the content, though not yet its name, safe on disk.
  absl::Status Sync();

  int64_t size() const { return size_; }
  uint32_t crc32c() const { return static_cast<uint32_t>(crc_); }

 private:
  FileWriter(fs::path path, Descriptor fd);

  fs::path path_;
  Descriptor fd_;
  int64_t size_ = 0;
  absl::crc32c_t crc_{0};
};

// After a crash at any moment, `path` has its old content or all of the new.
absl::Status WriteFileAtomically(const fs::path& path, std::string_view content,
                                 mode_t mode = 0666);

// Makes the folder and its missing parents, durably.
absl::Status MakeFolders(const fs::path& path);

// Removes a file or a whole folder. One that is not there is no error.
absl::Status RemoveAll(const fs::path& path);

// Durably renames a folder whose files are synced. `to` is missing or empty.
absl::Status PublishFolder(const fs::path& from, const fs::path& to);

// Has `fill` write into a new folder, which then becomes `to`, durably. Refuses
// a `to` that is neither missing nor empty. A failure leaves nothing.
absl::Status WriteFolderAtomically(
    const fs::path& to,
    absl::FunctionRef<absl::Status(const fs::path& draft)> fill);

// Whether `path` names something, without throwing.
bool Exists(const fs::path& path);

// `path` from `base`, with a leading "~" as the home folder and no final slash.
fs::path AbsolutePath(std::string_view path, const fs::path& base);

}  // namespace vla

#endif  // VLA_COMMON_BASE_FILES_H_

#include "common/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace vla {
namespace {

absl::Status SyncFolder(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const Descriptor fd,
                       OpenFile(path.empty() ? "." : path, O_DIRECTORY));
  return fsync(fd.get()) == 0 ? absl::OkStatus() : FileError("sync", path);
}

absl::Status RenameDurably(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) return FileError("write", to);
  return SyncFolder(to.parent_path());
}

}  // namespace

absl::Status FileError(std::string_view action, const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot ", action, " ", path.string()));
}

absl::StatusOr<Descriptor> OpenFile(const fs::path& path, int flags,
                                    mode_t mode) {
  Descriptor fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return FileError("open", path);
  return fd;
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  VLA_ASSIGN_OR_RETURN(const Descriptor fd, OpenFile(path, O_RDONLY));
  std::string content;
  std::array<char, 1 << 16> block;
  while (true) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(fd.get(), block.data(), block.size()));
    if (count < 0) return FileError("read", path);
    if (count == 0) return content;
    content.append(block.data(), count);
    if (std::ssize(content) > max_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.string(), " is larger than the limit of ",
                       max_bytes, " bytes. Is it the right file?"));
    }
  }
}

FileReader::FileReader(fs::path path, Descriptor fd, int64_t size)
    : path_(std::move(path)), fd_(std::move(fd)), size_(size) {}

absl::StatusOr<FileReader> FileReader::Open(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(Descriptor fd, OpenFile(path, O_RDONLY));
  struct stat info = {};
  if (fstat(fd.get(), &info) != 0) return FileError("read", path);
  return FileReader(path, std::move(fd), info.st_size);
}

absl::Status FileReader::Read(int64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(fd_.get(), out.data(), out.size(), offset));
    if (count < 0) return FileError("read", path_);
    if (count == 0) {
      return absl::DataLossError(
          absl::StrCat(path_.string(), " is cut short at byte ", offset));
    }
    offset += count;
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> FileReader::Crc32c() const {
  constexpr int64_t kBlockBytes = 1 << 18;
  absl::crc32c_t crc{0};
  std::string block;
  for (int64_t offset = 0; offset < size_; offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, size_ - offset));
    VLA_RETURN_IF_ERROR(Read(offset, block));
    crc = absl::ExtendCrc32c(crc, block);
  }
  return static_cast<uint32_t>(crc);
}

FileWriter::FileWriter(fs::path path, Descriptor fd)
    : path_(std::move(path)), fd_(std::move(fd)) {}

absl::StatusOr<FileWriter> FileWriter::Create(const fs::path& path,
                                              mode_t mode) {
  VLA_ASSIGN_OR_RETURN(Descriptor fd,
                       OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  return FileWriter(path, std::move(fd));
}

absl::Status FileWriter::Append(std::string_view bytes) {
  crc_ = absl::ExtendCrc32c(crc_, bytes);
  size_ += std::ssize(bytes);
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(write(fd_.get(), bytes.data(), bytes.size()));
    if (count < 0) return FileError("write", path_);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status FileWriter::Sync() {
  return fsync(fd_.get()) == 0 ? absl::OkStatus() : FileError("write", path_);
}

absl::Status WriteFileAtomically(const fs::path& path, std::string_view content,
                                 mode_t mode) {
  const fs::path draft = absl::StrCat(path.string(), ".", getpid(), ".partial");
  VLA_ASSIGN_OR_RETURN(FileWriter writer, FileWriter::Create(draft, mode));
  absl::Status status = writer.Append(content);
  if (status.ok()) status = writer.Sync();
  if (status.ok()) status = RenameDurably(draft, path);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status MakeFolders(const fs::path& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return absl::OkStatus();
  VLA_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  if (mkdir(path.c_str(), 0777) != 0) {
    absl::Status error = FileError("make the folder", path);
    if (!fs::is_directory(path, ignored)) return error;  // Else we lost a race.
  }
  return SyncFolder(path.parent_path());
}

absl::Status RemoveAll(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  errno = error.value();
  return error ? FileError("remove", path) : absl::OkStatus();
}

absl::Status PublishFolder(const fs::path& from, const fs::path& to) {
  VLA_RETURN_IF_ERROR(SyncFolder(from));
  return RenameDurably(from, to);
}

absl::Status WriteFolderAtomically(
    const fs::path& to,
    absl::FunctionRef<absl::Status(const fs::path& draft)> fill) {
  std::error_code ignored;
  if (Exists(to) &&
      !(fs::is_directory(to, ignored) && fs::is_empty(to, ignored))) {
    return absl::AlreadyExistsError(to.string() +
                                    " exists and is not an empty folder; "
                                    "remove it, or choose another --to");
  }
  const fs::path draft = absl::StrCat(to.string(), ".", getpid(), ".partial");
  VLA_RETURN_IF_ERROR(MakeFolders(draft));
  const absl::Cleanup remove_draft = [&] { RemoveAll(draft).IgnoreError(); };
  VLA_RETURN_IF_ERROR(fill(draft));
  return PublishFolder(draft, to);
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

fs::path AbsolutePath(std::string_view path, const fs::path& base) {
  const char* home = std::getenv("HOME");
  const bool from_home = home && (path == "~" || path.starts_with("~/"));
  const fs::path joined =
      from_home ? fs::path(absl::StrCat(home, path.substr(1))) : base / path;
  // Not lexically: ".." after a symbolic link leads from the link's target.
  std::error_code error;
  fs::path result = fs::weakly_canonical(joined, error);
  if (error) result = joined;
  return result.has_filename() ? result : result.parent_path();
}

}  // namespace vla

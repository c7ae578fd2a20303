#include "worker/hub/repository_cache.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "common/base/random.h"

namespace vla {
namespace {

// -1 if there is no such file.
int64_t SizeOf(const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  return error ? -1 : size;
}

absl::Status Write(const fs::path& path, std::string_view content) {
  VLA_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  return WriteFileAtomically(path, content);
}

// With flock(2), as Python's filelock; FileLock's kind would not meet that.
absl::StatusOr<Descriptor> Lock(const fs::path& path,
                                absl::FunctionRef<void()> while_waiting) {
  VLA_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  while (true) {
    VLA_ASSIGN_OR_RETURN(Descriptor fd, OpenFile(path, O_RDWR | O_CREAT, 0664));
    if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) {
      // Some releases of filelock remove the file as they let go.
      struct stat info = {};
      if (fstat(fd.get(), &info) == 0 && info.st_nlink > 0) return fd;
    } else if (errno != EWOULDBLOCK) {
      return FileError("lock", path);
    }
    while_waiting();
    absl::SleepFor(absl::Milliseconds(50));
  }
}

// SHA-256 of a file in LFS, and for any other the SHA-1 that Git gives it.
absl::StatusOr<std::string> HashOf(const fs::path& path, bool large) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), large ? EVP_sha256() : EVP_sha1());
  std::string block = absl::StrCat("blob ", file.size());
  if (!large) EVP_DigestUpdate(context.get(), block.c_str(), block.size() + 1);
  constexpr int64_t kBlockBytes = 1 << 20;
  for (int64_t offset = 0; offset < file.size(); offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, file.size() - offset));
    VLA_RETURN_IF_ERROR(file.Read(offset, block));
    EVP_DigestUpdate(context.get(), block.data(), block.size());
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest.data(), &size);
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(digest.data()), size});
}

absl::Status WriteAt(const Descriptor& fd, const fs::path& path, int64_t offset,
                     std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pwrite(fd.get(), bytes.data(), bytes.size(), offset));
    if (count < 0) return FileError("write", path);
    offset += count;
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

// DataLoss if the result is not the file.
absl::Status Complete(const fs::path& draft, const HubFile& file,
                      const std::string& url, HubConnection& connection,
                      absl::FunctionRef<void(int64_t)> on_progress) {
  absl::Status differs =
      absl::DataLossError("what came differs from the Hub's checksum");
  VLA_ASSIGN_OR_RETURN(const Descriptor fd,
                       OpenFile(draft, O_WRONLY | O_CREAT));
  if (const int64_t have = SizeOf(draft); have < file.size) {
    VLA_RETURN_IF_ERROR(connection.Download(
        url, have, [&](int64_t offset, std::string_view bytes) {
          if (offset + std::ssize(bytes) > file.size) return differs;
          on_progress(offset + std::ssize(bytes));
          return WriteAt(fd, draft, offset, bytes);
        }));
  }
  if (fsync(fd.get()) != 0) return FileError("write", draft);
  VLA_ASSIGN_OR_RETURN(const std::string hash, HashOf(draft, file.large));
  return hash == file.Blob() ? absl::OkStatus() : differs;
}

}  // namespace

RepositoryCache::RepositoryCache(const fs::path& cache, const HubPath& path)
    : folder_(cache / absl::StrCat(
                          path.dataset ? "datasets--" : "models--",
                          absl::StrReplaceAll(path.repository, {{"/", "--"}}))),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<std::string> RepositoryCache::ReadRef(
    const std::string& revision) const {
  std::string commit = ReadFile(folder_ / "refs" / revision, 100).value_or("");
  absl::StripAsciiWhitespace(&commit);
  return IsHash(commit, 40) ? std::optional(commit) : std::nullopt;
}

absl::Status RepositoryCache::WriteRef(const std::string& revision,
                                       const std::string& commit) const {
  if (ReadRef(revision) == commit) return absl::OkStatus();
  return Write(folder_ / "refs" / revision, commit);
}

std::optional<Listing> RepositoryCache::ReadListing(
    const std::string& commit) const {
  absl::StatusOr<Listing> listing = ParseCachedListing(
      ReadFile(folder_ / "trees" / (commit + ".json"), 1 << 30).value_or(""));
  if (!listing.ok()) return std::nullopt;
  return *std::move(listing);
}

absl::Status RepositoryCache::WriteListing(const std::string& commit,
                                           const Listing& listing) const {
  return Write(folder_ / "trees" / (commit + ".json"),
               CachedListingText(listing));
}

Listing RepositoryCache::ListSnapshot(const std::string& commit) const {
  Listing listing;
  std::error_code ignored;
  for (const auto& entry :
       fs::recursive_directory_iterator(Snapshot(commit), ignored)) {
    if (const int64_t size = SizeOf(entry.path()); size >= 0)
      listing[entry.path().lexically_relative(Snapshot(commit))] = {size};
  }
  return listing;
}

fs::path RepositoryCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

bool RepositoryCache::Has(const std::string& commit, const std::string& path,
                          const HubFile& file) const {
  return SizeOf(Snapshot(commit) / path) == file.size;
}

bool RepositoryCache::HasBlob(const HubFile& file) const {
  return SizeOf(folder_ / "blobs" / file.Blob()) == file.size;
}

absl::Status RepositoryCache::FetchBlob(
    const HubFile& file, const std::string& url, HubConnection& connection,
    absl::FunctionRef<void(int64_t)> on_progress) const {
  const fs::path blob = folder_ / "blobs" / file.Blob();
  const fs::path draft = blob.string() + ".incomplete";
  VLA_RETURN_IF_ERROR(MakeFolders(blob.parent_path()));
  VLA_ASSIGN_OR_RETURN(const Descriptor lock,
                       Lock(locks_ / (file.Blob() + ".lock"), [&] {
                         on_progress(std::max<int64_t>(SizeOf(draft), 0));
                       }));
  if (HasBlob(file)) return absl::OkStatus();
  absl::Status status;
  // The part that was there may be what is wrong.
  for (int tries = 0; tries < 2; ++tries) {
    status = Complete(draft, file, url, connection, on_progress);
    if (!absl::IsDataLoss(status)) break;
    VLA_RETURN_IF_ERROR(RemoveAll(draft));
  }
  VLA_RETURN_IF_ERROR(status);
  if (std::rename(draft.c_str(), blob.c_str()) == 0) return absl::OkStatus();
  return FileError("write", blob);
}

absl::Status RepositoryCache::Link(const std::string& commit,
                                   const std::string& path,
                                   const HubFile& file) const {
  const fs::path link = Snapshot(commit) / path;
  const fs::path target =
      (folder_ / "blobs" / file.Blob()).lexically_relative(link.parent_path());
  // Not beside the link, where a reader of the snapshot would come upon it.
  const fs::path draft = folder_ / "blobs" / (RandomHex(8) + ".incomplete");
  VLA_RETURN_IF_ERROR(MakeFolders(link.parent_path()));
  if (symlink(target.c_str(), draft.c_str()) != 0 ||
      std::rename(draft.c_str(), link.c_str()) != 0) {
    return FileError("make the link", link);
  }
  return absl::OkStatus();
}

}  // namespace vla

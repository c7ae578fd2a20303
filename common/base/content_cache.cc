// A shard is a folder of entries, each a value and then a checksum of it and
// its key. Readers take no lock. A writer
//   1. locks the shard's ledger, which the kernel undoes if the writer dies;
//   2. charges the entry to the ledger, so that a kill leaves that too high and
//      never too low, until the next count of a shard that seems full;
//   3. writes the shard's one draft, so that kills leave no growing litter;
//   4. renames the draft.
// Nothing is synced. The checksum finds what a power cut has torn.
#include "common/base/content_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace vla {
namespace {

constexpr char kDraftName[] = "draft";
constexpr int64_t kIdleSeconds = 15 * 60;
// How stale an entry's time of use, and the finding that a shard is full, get.
constexpr int64_t kRefreshSeconds = 60;
constexpr int kLockWaitMilliseconds = 200;
constexpr int64_t kDiskBlockBytes = 4096;
constexpr int64_t kChecksumBytes = sizeof(ContentKey);

int64_t BytesOnDisk(int64_t size) {
  return (size + kDiskBlockBytes - 1) / kDiskBlockBytes * kDiskBlockBytes;
}

bool IsEntryName(const std::string& name) {
  return name.size() == 2 * sizeof(ContentKey) &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

bool ReadEntry(const fs::path& path, const ContentKey& key,
               std::span<char> value) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0 ||
      info.st_size != std::ssize(value) + kChecksumBytes)
    return false;
  ContentKey checksum;
  const std::array<iovec, 2> parts = {
      {{value.data(), value.size()}, {&checksum, sizeof(checksum)}}};
  if (readv(file.get(), parts.data(), parts.size()) != info.st_size ||
      checksum != key.With({value.data(), value.size()}))
    return false;
  if (std::abs(std::time(nullptr) - info.st_mtime) > kRefreshSeconds)
    futimens(file.get(), nullptr);
  return true;
}

bool WriteEntry(const fs::path& path, std::string_view value,
                ContentKey checksum) {
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const std::array<iovec, 2> parts = {
      {{const_cast<char*>(value.data()), value.size()},
       {&checksum, sizeof(checksum)}}};
  return file.valid() && writev(file.get(), parts.data(), parts.size()) ==
                             std::ssize(value) + kChecksumBytes;
}

// Checkpoints may need the disk more.
bool DiskHasRoom(const fs::path& folder, int64_t max_bytes) {
  struct statvfs disk = {};
  return statvfs(folder.c_str(), &disk) == 0 &&
         disk.f_favail >= disk.f_files / 10 &&
         disk.f_bavail * disk.f_frsize >=
             std::min<uint64_t>(disk.f_blocks * disk.f_frsize / 10, max_bytes);
}

// The right to change one shard, and the account of its size.
class LockedShard {
 public:
  // Gives up on a holder that seems to have been stopped.
  static std::optional<LockedShard> Lock(const fs::path& folder, int64_t room) {
    Descriptor file(
        open((folder / "ledger").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file.valid()) return std::nullopt;
    for (int waited = 0; flock(file.get(), LOCK_EX | LOCK_NB) != 0; ++waited) {
      if (errno != EWOULDBLOCK || waited == kLockWaitMilliseconds)
        return std::nullopt;
      absl::SleepFor(absl::Milliseconds(1));
    }
    return LockedShard(folder, room, std::move(file));
  }

  // Whether there is room for that many more, which then count as taken.
  bool Charge(int64_t bytes) {
    const bool known =
        pread(file_.get(), &ledger_, sizeof(ledger_), 0) == sizeof(ledger_) &&
        ledger_.checksum == ledger_.Sum();
    if (!known || ledger_.bytes > room_) {
      Sweep(bytes);
    } else if (ledger_.bytes + bytes > room_) {
      if (std::abs(std::time(nullptr) - ledger_.full_at) < kRefreshSeconds)
        return false;
      Sweep(bytes);
    }
    const bool fits = ledger_.bytes + bytes <= room_;
    ledger_.bytes += fits ? bytes : 0;
    ledger_.full_at = fits ? 0 : std::time(nullptr);
    ledger_.checksum = ledger_.Sum();
    return pwrite(file_.get(), &ledger_, sizeof(ledger_), 0) ==
               sizeof(ledger_) &&
           fits;
  }

 private:
  struct Ledger {
    ContentKey Sum() const { return ContentKey().With(bytes).With(full_at); }

    int64_t bytes = 0;
    // When a sweep last found no room.
    int64_t full_at = 0;
    ContentKey checksum;
  };
  struct Entry {
    int64_t used_at;
    int64_t bytes;
    fs::path path;
  };

  LockedShard(fs::path folder, int64_t room, Descriptor file)
      : folder_(std::move(folder)), room_(room), file_(std::move(file)) {}

  std::vector<Entry> OldestFirst() const {
    std::vector<Entry> entries;
    std::error_code error;
    for (fs::directory_iterator next(folder_, error), end;
         !error && next != end; next.increment(error)) {
      const fs::path& path = next->path();
      if (struct stat info = {};
          IsEntryName(path.filename()) && stat(path.c_str(), &info) == 0)
        entries.push_back({info.st_mtime, BytesOnDisk(info.st_size), path});
    }
    std::ranges::sort(entries, {}, &Entry::used_at);
    return entries;
  }

  // Counts the entries anew, and frees more than `wanted`, so that it is rare.
  void Sweep(int64_t wanted) {
    unlink((folder_ / kDraftName).c_str());
    const std::vector<Entry> entries = OldestFirst();
    ledger_ = {};
    for (const Entry& entry : entries) ledger_.bytes += entry.bytes;
    const int64_t idle_before = std::time(nullptr) - kIdleSeconds;
    for (const Entry& entry : entries) {
      const int64_t goal = entry.used_at < idle_before
                               ? room_ - std::max(wanted, room_ / 10)
                               : room_;
      if (ledger_.bytes <= goal) break;
      if (unlink(entry.path.c_str()) == 0) ledger_.bytes -= entry.bytes;
    }
  }

  fs::path folder_;
  int64_t room_;
  Descriptor file_;
  Ledger ledger_;
};

}  // namespace

ContentKey ContentKey::With(std::string_view bytes) const {
  const XXH128_hash_t part = XXH3_128bits(bytes.data(), bytes.size());
  return With(ContentKey{part.high64, part.low64});
}

ContentKey ContentKey::With(int64_t number) const {
  return With(ContentKey{0, static_cast<uint64_t>(number)});
}

ContentKey ContentKey::With(const ContentKey& other) const {
  const std::array words = {high, low, other.high, other.low};
  const XXH128_hash_t both = XXH3_128bits(words.data(), sizeof(words));
  return {both.high64, both.low64};
}

std::string ContentKey::Hex() const {
  return absl::StrFormat("%016x%016x", high, low);
}

absl::StatusOr<std::unique_ptr<ContentCache>> ContentCache::Open(
    const fs::path& folder, int64_t max_bytes) {
  if (!Exists(folder)) {
    VLA_RETURN_IF_ERROR(MakeFolders(folder.parent_path()));
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
      return FileError("make", folder);
  }
  if (access((folder / ".").c_str(), W_OK) != 0)
    return FileError("write to", folder);
  std::unique_ptr<ContentCache> cache(new ContentCache(folder, max_bytes));
  for (int i = 0; i < kShards; ++i) {
    if (auto shard =
            LockedShard::Lock(cache->ShardFolder(i), max_bytes / kShards))
      shard->Charge(0);
  }
  return cache;
}

fs::path ContentCache::ShardFolder(uint64_t number) const {
  return folder_ / absl::StrFormat("shard-%02d", number % kShards);
}

bool ContentCache::Get(Kind kind, const ContentKey& key,
                       std::span<char> value) const {
  const bool found = ReadEntry(ShardFolder(key.low) / key.Hex(), key, value);
  Tally& tally = tallies_[static_cast<size_t>(kind)];
  ++(found ? tally.hits : tally.misses);
  return found;
}

void ContentCache::Put(const ContentKey& key, std::string_view value) const {
  const int64_t bytes = BytesOnDisk(std::ssize(value) + kChecksumBytes);
  if (bytes > max_bytes_ / kShards) return;
  // Somebody may have deleted them, to empty the cache.
  const fs::path folder = ShardFolder(key.low);
  mkdir(folder_.c_str(), 0700);
  mkdir(folder.c_str(), 0700);
  if (!DiskHasRoom(folder, max_bytes_)) return;
  std::optional<LockedShard> shard =
      LockedShard::Lock(folder, max_bytes_ / kShards);
  if (!shard) return;
  // In a full shard, a damaged entry would otherwise keep its own place.
  const fs::path entry = folder / key.Hex();
  const fs::path draft = folder / kDraftName;
  struct stat old = {};
  const int64_t replaced =
      stat(entry.c_str(), &old) == 0 ? BytesOnDisk(old.st_size) : 0;
  if (bytes > replaced && !shard->Charge(bytes)) return;
  if (!WriteEntry(draft, value, key.With(value)) ||
      std::rename(draft.c_str(), entry.c_str()) != 0)
    unlink(draft.c_str());
}

std::string ContentCache::TakeSummary() const {
  constexpr std::array kNouns = {" frames", " encodings"};
  std::string text;
  for (size_t i = 0; i < tallies_.size(); ++i) {
    const int64_t hits = tallies_[i].hits.exchange(0);
    const int64_t all = hits + tallies_[i].misses.exchange(0);
    if (all == 0) continue;
    absl::StrAppend(&text, text.empty() ? "cached " : ", ", hits, "/", all,
                    kNouns[i]);
  }
  return text;
}

}  // namespace vla

// Results that are costly to compute, kept on disk under a hash of their
// causes.
#ifndef VLA_COMMON_BASE_CONTENT_CACHE_H_
#define VLA_COMMON_BASE_CONTENT_CACHE_H_

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/files.h"

namespace vla {

// The XXH3-128 of a sequence of parts: ContentKey().With("size").With(3). It
// tells accidents apart, and is no defence against a forger.
struct ContentKey {
  ContentKey With(std::string_view bytes) const;
  ContentKey With(int64_t number) const;
  ContentKey With(const ContentKey& other) const;

  // 32 digits.
  std::string Hex() const;

  auto operator<=>(const ContentKey&) const = default;

  uint64_t high = 0;
  uint64_t low = 0;
};

// Any number of threads and processes may share a folder, and be killed or
// stopped at any moment. Nothing fails: what cannot be read whole is a miss,
// and what cannot be written soon is not kept.
//
// Only entries that have not been used for 15 minutes make room for new ones.
// Data that are larger than the cache are read in cycles, so evicting a fresher
// entry would only exchange one that is about to be needed for another.
class ContentCache {
 public:
  // The key chooses an entry's shard, and each has that share of the room.
  static constexpr int kShards = 64;

  // Only for TakeSummary().
  enum class Kind : uint8_t { kFrame, kEncoding };

  // Makes the folder if it is missing, for its owner alone, and deletes what
  // exceeds `max_bytes`. New entries leave that much of the disk free, or a
  // tenth of it if that is less.
  static absl::StatusOr<std::unique_ptr<ContentCache>> Open(
      const fs::path& folder, int64_t max_bytes);

  // Whether there is an entry of just that size. If not, `value` is undefined.
  bool Get(Kind kind, const ContentKey& key, std::span<char> value) const;
  void Put(const ContentKey& key, std::string_view value) const;

  // Of this object's Get()s since the last call: "cached 3/4 frames, 0/2
  // encodings". Empty if there were none.
  std::string TakeSummary() const;

 private:
  struct Tally {
    std::atomic<int64_t> hits = 0;
    std::atomic<int64_t> misses = 0;
  };

  ContentCache(fs::path folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  fs::path ShardFolder(uint64_t number) const;

  fs::path folder_;
  int64_t max_bytes_;
  // By Kind.
  mutable std::array<Tally, 2> tallies_;
};

}  // namespace vla

#endif  // VLA_COMMON_BASE_CONTENT_CACHE_H_

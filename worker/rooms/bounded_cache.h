#ifndef VLA_WORKER_ROOMS_BOUNDED_CACHE_H_
#define VLA_WORKER_ROOMS_BOUNDED_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace vla::rooms {

// Forgets what was used longest ago. Thread-safe.
template <typename Value>
class BoundedCache {
 public:
  explicit BoundedCache(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Or null.
  std::shared_ptr<const Value> Find(const std::string& key) {
    const absl::MutexLock lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Returns `value`, which holds `bytes`, whether or not it was kept.
  std::shared_ptr<const Value> Add(const std::string& key, Value value,
                                   int64_t bytes) {
    auto shared = std::make_shared<const Value>(std::move(value));
    const absl::MutexLock lock(mutex_);
    if (places_.contains(key)) return shared;
    entries_.push_front({key, shared, bytes + 2 * std::ssize(key) + kOverhead});
    places_[key] = entries_.begin();
    bytes_ += entries_.front().bytes;
    while (bytes_ > max_bytes_) {
      bytes_ -= entries_.back().bytes;
      places_.erase(entries_.back().key);
      entries_.pop_back();
    }
    return shared;
  }

 private:
  static constexpr int64_t kOverhead = 200;

  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    int64_t bytes;
  };
  using Entries = std::list<Entry>;

  const int64_t max_bytes_;
  absl::Mutex mutex_;
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, typename Entries::iterator> places_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_BOUNDED_CACHE_H_

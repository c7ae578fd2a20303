#ifndef VLA_WORKER_RANK_RANK_CACHE_H_
#define VLA_WORKER_RANK_RANK_CACHE_H_

#include <memory>
#include <utility>

#include "common/base/content_cache.h"
#include "worker/rank/worker_channel.h"

namespace vla {

// The one that the worker names. Null if it names none, or, with a line in the
// log, if that cannot be used.
inline std::unique_ptr<ContentCache> OpenHostCache(WorkerChannel& channel) {
  const v1::HostCache& host = channel.orders().cache();
  if (host.max_bytes() == 0) return nullptr;
  auto cache = ContentCache::Open(host.folder(), host.max_bytes());
  if (cache.ok()) return *std::move(cache);
  channel.Log(
      absl::StrCat("going on without a cache: ", cache.status().message(),
                   ". Give the worker another VLA_CACHE_DIR."));
  return nullptr;
}

}  // namespace vla

#endif  // VLA_WORKER_RANK_RANK_CACHE_H_

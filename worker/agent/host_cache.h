#ifndef VLA_WORKER_AGENT_HOST_CACHE_H_
#define VLA_WORKER_AGENT_HOST_CACHE_H_

#include "common/net/home.h"
#include "proto/worker.pb.h"

namespace vla {

// As VLA_CACHE_DIR and VLA_CACHE_GB say, or else 20 GB in the state folder.
absl::StatusOr<v1::HostCache> HostCacheFromEnvironment(const Home& home);

}  // namespace vla

#endif  // VLA_WORKER_AGENT_HOST_CACHE_H_

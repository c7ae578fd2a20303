// The core's side of a Slurm pool: workers that can be had for the asking.
#ifndef VLA_SERVER_CORE_NODE_POOL_H_
#define VLA_SERVER_CORE_NODE_POOL_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "proto/coordinator.pb.h"
#include "proto/worker.pb.h"

namespace vla {

struct NodePool {
  // "2 nodes of 4 GPUs labelled fast".
  std::string Describe() const;
  // What a job that needs `slots`, such as "2 GPUs", is waiting for.
  // `connected` has the ids of the allocations whose workers are there.
  std::string ExplainWait(const std::string& slots,
                          const std::set<std::string>& connected) const;
  // How `worker` offers less than `node`, or nothing.
  std::string Shortfall(const v1::WorkerIdentity& worker) const;

  // What each node's worker will be like.
  v1::WorkerIdentity node;
  int max_nodes = 0;

  // As last heard, oldest first.
  std::vector<v1::Allocation> allocations = {};
  std::string error = {};
};

// What the jobs ask of the pool at one moment.
struct PoolNeed {
  struct Worker {
    enum class State : uint8_t { kServing, kAway, kLeaving, kGone };

    std::string name;
    State state = State::kServing;
    // It has ranks, evaluations or deletions.
    bool busy = false;
    // A job that waits or could grow counts on its free slots.
    bool needed = false;
    // It is drained or quarantined.
    bool barred = false;
    std::string shortfall = {};
    int64_t gone_ms = 0;
  };

  // Beyond those whose workers take work.
  int more_nodes = 0;
  // By the id of their allocation.
  std::map<std::string, Worker> workers = {};
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_NODE_POOL_H_

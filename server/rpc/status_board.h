#ifndef VLA_SERVER_RPC_STATUS_BOARD_H_
#define VLA_SERVER_RPC_STATUS_BOARD_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "proto/coordinator.pb.h"

namespace vla {

// Every job's status as it was last stored, so that reading one never waits for
// a commit. Thread-safe.
class StatusBoard {
 public:
  void Put(v1::JobStatus status);
  void Remove(const std::string& id);
  // By id, or by name. Null unless exactly one job has that.
  std::shared_ptr<const v1::JobStatus> Find(const std::string& reference) const;

 private:
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<const v1::JobStatus>>
      statuses_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_STATUS_BOARD_H_

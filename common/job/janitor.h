#ifndef VLA_COMMON_JOB_JANITOR_H_
#define VLA_COMMON_JOB_JANITOR_H_

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "proto/worker.pb.h"

namespace vla {

// Deletes the folders that the coordinator has given up, on a thread of its
// own: that can take long enough to delay a restart. It touches nothing but a
// folder named after the job, and what is directly inside that.
class Janitor {
 public:
  // `on_deleted` is called on the janitor's thread.
  explicit Janitor(std::function<void(v1::WorkerReport::Deleted)> on_deleted);
  ~Janitor();

  // Starts on the deletions that the orders before did not have.
  void Follow(const v1::WorkerOrders& orders);

 private:
  void Run();

  const std::function<void(v1::WorkerReport::Deleted)> on_deleted_;
  std::set<std::string> ordered_;

  absl::Mutex mutex_;
  std::deque<v1::WorkerOrders::Deletion> queue_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace vla

#endif  // VLA_COMMON_JOB_JANITOR_H_

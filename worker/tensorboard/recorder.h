#ifndef VLA_WORKER_TENSORBOARD_RECORDER_H_
#define VLA_WORKER_TENSORBOARD_RECORDER_H_

#include <functional>
#include <memory>
#include <thread>

#include "absl/time/time.h"
#include "proto/worker.pb.h"

namespace vla::tensorboard {

// Writes the reports of a worker's ranks into their jobs' event files, on a
// thread of its own, so that no caller ever waits for a disk.
class Recorder {
 public:
  // Takes the reports of one assignment's ranks, with their `rank` set.
  using Listener = std::function<void(const v1::RankReport&)>;

  // `warn` gets a report for the coordinator, at most one for an assignment,
  // when something cannot be written. It is called on any thread, but not
  // after the destructor, which waits up to `patience` for the disk.
  explicit Recorder(std::function<void(v1::WorkerReport)> warn,
                    absl::Duration patience = absl::Seconds(5));
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  Listener ListenTo(const v1::Assignment& assignment) const;

 private:
  class Queue;

  const absl::Duration patience_;
  // Shared with the thread, which a disk that hangs may keep for ever.
  const std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace vla::tensorboard

#endif  // VLA_WORKER_TENSORBOARD_RECORDER_H_

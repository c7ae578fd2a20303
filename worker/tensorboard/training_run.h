#ifndef VLA_WORKER_TENSORBOARD_TRAINING_RUN_H_
#define VLA_WORKER_TENSORBOARD_TRAINING_RUN_H_

#include <cstdint>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "common/base/files.h"
#include "proto/worker.pb.h"

namespace vla::tensorboard {

// One attempt's event file, which voids what earlier attempts wrote after the
// step that it starts from. Only Flush() touches the disk.
class TrainingRun {
 public:
  TrainingRun(const v1::Assignment& assignment, int64_t start_step,
              absl::Time time);

  // A command's last step may come again, and then adds the values that are
  // new. Ignores earlier steps, and the one that the attempt starts from.
  // Fails, and leaves the step out, if too much is waiting to be written.
  absl::Status Add(const v1::Step& step, absl::Time time);
  // Makes the next Flush() outlast a power cut.
  void RequestSync() { wants_sync_ = true; }

  // After a failure, the next call goes on at the byte where this one stopped.
  // Once a later attempt has a file, it writes nothing more.
  absl::Status Flush();

 private:
  absl::Status Open();

  const fs::path job_folder_;
  const std::string job_name_;
  const std::string file_name_;
  const int64_t start_step_;

  int64_t last_step_;
  // The values of that step which have a record.
  std::set<std::string> recorded_;
  std::string unwritten_;
  bool wants_sync_ = false;
  fs::path path_;
  Descriptor file_;
};

}  // namespace vla::tensorboard

#endif  // VLA_WORKER_TENSORBOARD_TRAINING_RUN_H_

// `train.cuda_graphs`: passes that are recorded once, and then replayed.
#ifndef VLA_WORKER_TRAIN_REPLAY_H_
#define VLA_WORKER_TRAIN_REPLAY_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "worker/models/model.h"

namespace vla {

// Records what a function gives a device to do.
class WorkRecorder {
 public:
  using Work = std::function<void()>;

  virtual ~WorkRecorder() = default;

  // Has the device do `work` once. The result has it run the same kernels on
  // the same memory again, with the generator's state of that time, and must
  // not outlive the recorder. Of the tensors that `work` makes, none may be
  // used after it.
  virtual Work RunAndRecord(const Work& work) = 0;
};

// With CUDA graphs. Null for a CPU.
std::unique_ptr<WorkRecorder> NewGraphRecorder(at::Device device);

// Fails, with the remedy, if this model's passes cannot be replayed.
absl::Status CheckReplayable(const v1::TrainSettings& settings,
                             const Model& model);

// Runs a function of a batch, from a recording for each set of shapes.
class Replayer {
 public:
  // Batches of further shapes are run without a recording.
  static constexpr size_t kMaxRecordings = 8;

  using Pass = std::function<void(const Batch&)>;

  // `pass` leaves its results in tensors that outlive the replayer.
  Replayer(std::unique_ptr<WorkRecorder> recorder, Pass pass);

  // `batch` is on the device.
  void Run(const Batch& batch);

  // Whether some batch has had to do without a recording.
  bool overflowed() const { return overflowed_; }

 private:
  struct Recording {
    Batch inputs;
    WorkRecorder::Work replay;
  };

  std::unique_ptr<WorkRecorder> recorder_;
  Pass pass_;
  std::map<std::string, Recording> recordings_;
  bool overflowed_ = false;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_REPLAY_H_

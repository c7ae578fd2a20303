// Traces of some steps, for `vlactl profile` and the job file's `profile`.
#ifndef VLA_WORKER_TRAIN_PROFILER_H_
#define VLA_WORKER_TRAIN_PROFILER_H_

#include <ATen/record_function.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "worker/train/run.h"

namespace vla {

// Names what this thread does while it lives, in a trace that is being
// recorded. Otherwise it costs next to nothing.
class TraceLabel {
 public:
  explicit TraceLabel(const std::string& name) {
    if (record_.isActive()) record_.before(std::string_view(name));
  }

 private:
  at::RecordFunction record_{at::RecordScope::USER_SCOPE};
};

// Records the job's window on rank 0, and each order on the rank that it names.
// A trace goes to the supervisor, as does a failure to make one, which never
// fails the run. Use it on the thread that trains. In a process, only one may
// record at a time.
class Profiler {
 public:
  // A trace ends with the step that passes this many operations. That bounds
  // its memory, and the pause for writing it, which other ranks sit out.
  static constexpr int64_t kMaxOperations = 250'000;

  // `run` outlives the profiler, and ends with `last_step` at the latest.
  Profiler(const Run& run, int64_t last_step,
           int64_t max_operations = kMaxOperations);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  // Drops a trace that is not finished.
  ~Profiler();

  void BeginStep(int64_t step);
  // `stopping` ends a trace early.
  void EndStep(int64_t step, bool stopping);

 private:
  struct Window {
    // Of the order, if there is one.
    int64_t id = 0;
    // The first step of the warm-up, and the first and last to be recorded.
    int64_t warm = 0;
    int64_t first = 0;
    int64_t last = 0;
  };

  std::optional<Window> TakeWindow(int64_t step);
  absl::Status Advance(int64_t step);
  absl::Status Finish(v1::Profile& profile);
  void Drop();
  void Report(v1::Profile profile, const absl::Status& status);

  const Run& run_;
  int64_t max_operations_;
  // The job file's, until its time has come.
  std::optional<Window> planned_;
  int64_t last_order_ = 0;

  std::optional<Window> present_;
  bool prepared_ = false;
  // Set while operations are recorded.
  std::optional<at::CallbackHandle> counter_;
  std::chrono::steady_clock::time_point began_;
  std::optional<TraceLabel> step_label_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PROFILER_H_

#include "worker/tensorboard/recorder.h"

#include <atomic>
#include <csignal>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "worker/tensorboard/evaluation_run.h"
#include "worker/tensorboard/training_run.h"

namespace vla::tensorboard {

// NOLINTBEGIN(misc-use-internal-linkage): Recorder::Queue has them as fields.

// An attempt or an evaluation.
struct Source {
  explicit Source(v1::Assignment assignment)
      : assignment(std::move(assignment)) {}

  const v1::Assignment assignment;
  std::atomic<bool> warned = false;
  // From its start to its exit. Only the recorder's thread uses it.
  std::optional<TrainingRun> training;
};

struct QueuedReport {
  std::shared_ptr<Source> source;
  v1::RankReport report;
  absl::Time time;
};

// NOLINTEND(misc-use-internal-linkage)

namespace {

// How long steps gather before a write, and a failed write waits for the next.
constexpr absl::Duration kWriteInterval = absl::Seconds(1);
constexpr size_t kMaxQueuedSteps = 100'000;

// A restart does not repeat the steps up to a checkpoint, so `writing` and
// `checkpoint` count too: they hurry those steps to the disk.
bool Matters(const v1::RankReport& report) {
  return report.rank() == 0 &&
         (report.has_start() || report.has_step() || report.has_writing() ||
          report.has_checkpoint() || report.has_result() || report.has_exit());
}

absl::Status Apply(const QueuedReport& queued) {
  const v1::RankReport& report = queued.report;
  const v1::Assignment& assignment = queued.source->assignment;
  std::optional<TrainingRun>& training = queued.source->training;
  if (assignment.has_evaluation()) {
    return report.has_result()
               ? WriteEvaluation(assignment, report.result(), queued.time)
               : absl::OkStatus();
  }
  if (report.has_start() && !training)
    training.emplace(assignment, report.start().step(), queued.time);
  if (!training) return absl::OkStatus();
  if (report.has_step()) return training->Add(report.step(), queued.time);
  if (report.has_checkpoint()) training->RequestSync();
  if (!report.has_exit()) return absl::OkStatus();
  absl::Status status = training->Flush();
  training.reset();
  return status;
}

}  // namespace

class Recorder::Queue {
 public:
  explicit Queue(std::function<void(v1::WorkerReport)> warn)
      : warn_(std::move(warn)) {}

  void Push(const std::shared_ptr<Source>& source,
            const v1::RankReport& report) {
    {
      const absl::MutexLock lock(mutex_);
      if (!report.has_step() || reports_.size() < kMaxQueuedSteps) {
        reports_.push_back({source, report, absl::Now()});
        urgent_ |= !report.has_step();
        return;
      }
    }
    Check(*source,
          absl::ResourceExhaustedError("too many steps wait for the disk"));
  }

  // Returns after Stop(), once all has been written or tried.
  void Work() {
    std::set<std::shared_ptr<Source>> open;
    for (bool last = false; !last;) {
      std::vector<QueuedReport> reports;
      {
        const absl::MutexLock lock(mutex_);
        mutex_.AwaitWithTimeout(
            absl::Condition(&urgent_),
            open.empty() ? absl::InfiniteDuration() : kWriteInterval);
        urgent_ = false;
        last = stopping_;
        reports.swap(reports_);
      }
      for (const QueuedReport& queued : reports) {
        Check(*queued.source, Apply(queued));
        open.insert(queued.source);
      }
      std::erase_if(open, [](const auto& source) { return !source->training; });
      for (const auto& source : open) Check(*source, source->training->Flush());
    }
    finished_.Notify();
  }

  // Whether Work() has finished in time.
  bool Stop(absl::Duration patience) {
    {
      const absl::MutexLock lock(mutex_);
      stopping_ = true;
      urgent_ = true;
    }
    const bool finished = finished_.WaitForNotificationWithTimeout(patience);
    const absl::MutexLock lock(mutex_);
    warn_ = nullptr;
    return finished;
  }

 private:
  void Check(Source& source, const absl::Status& status) {
    if (status.ok() || source.warned.exchange(true)) return;
    v1::WorkerReport report;
    v1::RankReport& news = *report.mutable_rank();
    news.set_job_id(source.assignment.job_id());
    news.set_attempt(source.assignment.attempt());
    news.set_evaluation(source.assignment.evaluation().id());
    news.set_warning(absl::StrCat("TensorBoard's files may be incomplete: ",
                                  Printable(status.message())));
    // The coordinator ignores what comes after a rank's exit.
    ABSL_LOG(WARNING) << "job " << news.job_id() << ": " << news.warning();
    const absl::MutexLock lock(mutex_);
    if (warn_) warn_(std::move(report));
  }

  absl::Mutex mutex_;
  std::function<void(v1::WorkerReport)> warn_ ABSL_GUARDED_BY(mutex_);
  std::vector<QueuedReport> reports_ ABSL_GUARDED_BY(mutex_);
  bool urgent_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Notification finished_;
};

Recorder::Recorder(std::function<void(v1::WorkerReport)> warn,
                   absl::Duration patience)
    : patience_(patience),
      queue_(std::make_shared<Queue>(std::move(warn))),
      thread_([queue = queue_] {
        // Or a limit on the size of files would kill the worker.
        BlockSignals({SIGXFSZ});
        queue->Work();
      }) {}

Recorder::~Recorder() {
  if (queue_->Stop(patience_)) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

Recorder::Listener Recorder::ListenTo(const v1::Assignment& assignment) const {
  return [queue = queue_, source = std::make_shared<Source>(assignment)](
             const v1::RankReport& report) {
    if (Matters(report)) queue->Push(source, report);
  };
}

}  // namespace vla::tensorboard

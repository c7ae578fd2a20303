#ifndef VLA_WORKER_RANK_WORKER_CHANNEL_H_
#define VLA_WORKER_RANK_WORKER_CHANNEL_H_

#include <string>

#include "absl/synchronization/mutex.h"
#include "common/base/message_socket.h"
#include "proto/worker.pb.h"
#include "worker/train/supervisor.h"

namespace vla {

// A rank's end of the socket to its worker. The process, and all that it
// has started, ends when the worker does. Thread-safe.
class WorkerChannel final : public Supervisor {
 public:
  // Takes over descriptor 3, and waits for the first orders. The channel is
  // never destroyed. Null if no worker started this process.
  static WorkerChannel* Open();

  // The first orders.
  const v1::RankOrders& orders() const { return orders_; }

  void AnnounceRendezvous(const std::string& address);
  std::string AwaitRendezvous();
  void ReportResult(const v1::EvaluationResult& result);
  void ReportDownload(const std::string& text);
  void ReportFailure(v1::RankFailure::Kind kind, std::string_view message);

  void OnStart(const v1::TrainingStart& start) override;
  void OnStep(const v1::Step& step) override;
  void OnWriting(const std::string& folder) override;
  void OnCheckpoint(const v1::Checkpoint& checkpoint) override;
  void OnWarning(const std::string& text) override;
  void OnStraggler(const v1::Straggler& straggler) override;
  void OnActivity(Activity activity) override;
  void Log(const std::string& line) override;
  bool StopRequested() override;
  int64_t SaveWanted() override;
  v1::ProfileOrder ProfileWanted() override;
  void OnProfile(const v1::Profile& profile) override;

 private:
  WorkerChannel(MessageSocket socket, v1::RankOrders orders);
  void Listen();
  void Beat();
  void Send(const v1::RankReport& report) const;

  const MessageSocket socket_;
  const v1::RankOrders orders_;
  absl::Mutex mutex_;
  v1::Assignment latest_ ABSL_GUARDED_BY(mutex_);
  v1::Pulse pulse_ ABSL_GUARDED_BY(mutex_);
  int64_t steps_begun_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time step_began_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace vla

#endif  // VLA_WORKER_RANK_WORKER_CHANNEL_H_

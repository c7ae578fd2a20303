#ifndef VLA_WORKER_AGENT_COORDINATOR_LINK_H_
#define VLA_WORKER_AGENT_COORDINATOR_LINK_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/net/home.h"
#include "proto/worker.grpc.pb.h"

namespace vla {

// A worker's stream to the coordinator. It connects again whenever it breaks,
// and keeps every report until the coordinator has stored it. Thread-safe.
class CoordinatorLink {
 public:
  // Called for each connection, since a coordinator may have moved.
  using Finder = std::function<absl::StatusOr<Endpoint>()>;

  // `on_change` is called, on another thread, when there are new orders or the
  // connection has ended.
  CoordinatorLink(Finder find, v1::WorkerIdentity identity,
                  std::function<void()> on_change);
  ~CoordinatorLink();

  // Numbers and dates the report. That of a step may wait a moment for more.
  void Send(v1::WorkerReport report);
  // Replaces figures that have not gone out yet.
  void SendGpus(std::vector<v1::GpuUse> gpus);
  // The newest orders, once.
  std::optional<v1::WorkerOrders> TakeOrders();

  bool connected() const;
  // Why trying again is no use, such as a token that is revoked.
  absl::Status refusal() const;
  size_t unacknowledged() const;
  int64_t last_sequence() const;

 private:
  using Stream = grpc::ClientReaderWriter<v1::WorkerMessage, v1::WorkerOrders>;

  void Run();
  absl::Status Converse();
  void WriteReports(Stream& stream, v1::WorkerIdentity identity);
  void ReadOrders(Stream& stream);

  const Finder find_;
  const v1::WorkerIdentity identity_;
  const std::function<void()> on_change_;

  mutable absl::Mutex mutex_;
  std::deque<v1::WorkerReport> outbox_ ABSL_GUARDED_BY(mutex_);
  int64_t last_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  // The last that is not of a step.
  int64_t last_urgent_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<v1::WorkerOrders> orders_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::GpuUse> gpus_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  // Of the open stream, if there is one.
  grpc::ClientContext* context_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool connected_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::jthread thread_;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_COORDINATOR_LINK_H_

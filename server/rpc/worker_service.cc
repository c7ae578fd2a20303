#include "server/rpc/worker_service.h"

#include <memory>
#include <optional>
#include <utility>

#include "common/net/channel.h"
#include "server/rpc/access.h"

namespace vla {
namespace {

// Lives until gRPC and the driver have both let go of it.
class WorkerStream final
    : public grpc::ServerBidiReactor<v1::WorkerMessage, v1::WorkerOrders>,
      public WorkerConnection,
      public std::enable_shared_from_this<WorkerStream> {
 public:
  WorkerStream(Driver& driver, std::string token)
      : driver_(driver), token_(std::move(token)) {}

  const std::string& token() const override { return token_; }

  void Begin() {
    self_ = shared_from_this();
    ReadNext();
  }

  void Send(v1::WorkerOrders orders) override {
    const absl::MutexLock lock(mutex_);
    waiting_ = std::move(orders);
    Pump();
  }

  void ReadNext() override {
    const absl::MutexLock lock(mutex_);
    if (!close_reason_) StartRead(&incoming_);
  }

  void Close(const absl::Status& reason) override {
    const absl::MutexLock lock(mutex_);
    if (close_reason_) return;
    close_reason_ = reason;
    Pump();
  }

  void OnReadDone(bool ok) override {
    if (ok) {
      driver_.OnWorkerMessage(shared_from_this(), std::move(incoming_));
    } else {
      Close(absl::OkStatus());
    }
  }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mutex_);
    busy_ = false;
    if (!ok && !close_reason_) close_reason_ = absl::OkStatus();
    Pump();
  }

  void OnCancel() override { Close(absl::CancelledError()); }

  void OnDone() override { driver_.OnWorkerClosed(std::move(self_)); }

 private:
  // gRPC allows one write at a time, and one Finish after the last.
  void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (busy_) return;
    if (close_reason_) {
      busy_ = true;
      Finish(ToGrpc(*close_reason_));
    } else if (waiting_) {
      busy_ = true;
      outgoing_ = std::move(*waiting_);
      waiting_.reset();
      StartWrite(&outgoing_);
    }
  }

  Driver& driver_;
  const std::string token_;
  std::shared_ptr<WorkerStream> self_;
  v1::WorkerMessage incoming_;

  absl::Mutex mutex_;
  v1::WorkerOrders outgoing_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::WorkerOrders> waiting_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> close_reason_ ABSL_GUARDED_BY(mutex_);
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

grpc::ServerBidiReactor<v1::WorkerMessage, v1::WorkerOrders>*
WorkerService::Attach(grpc::CallbackServerContext* context) {
  const absl::StatusOr<v1::Token> caller = CallerOf(*context, tokens_);
  const auto stream = std::make_shared<WorkerStream>(
      driver_, caller.value_or(v1::Token()).name());
  if (!caller.ok()) stream->Close(caller.status());
  stream->Begin();
  return stream.get();
}

}  // namespace vla

#include "server/rpc/worker_service.h"

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "common/net/channel.h"
#include "server/rpc/access.h"

namespace vla {
namespace {

constexpr size_t kMaxUnstoredBytes = 32 << 10;
constexpr size_t kBytesPerMessage = 200;

// Lives until gRPC and the driver have both let go of it.
class WorkerStream final
    : public grpc::ServerBidiReactor<v1::WorkerMessage, v1::WorkerOrders>,
      public WorkerConnection,
      public std::enable_shared_from_this<WorkerStream> {
 public:
  WorkerStream(Driver& driver, const Tokens& tokens,
               const grpc::ServerContextBase& context)
      : driver_(driver),
        tokens_(tokens),
        context_(context),
        token_(CallerOf(context, tokens).value_or(v1::Token()).name()) {}

  const std::string& token() const override { return token_; }

  void Begin() {
    self_ = shared_from_this();
    const absl::MutexLock lock(mutex_);
    ReadAhead();
  }

  void Send(v1::WorkerOrders orders) override {
    const absl::MutexLock lock(mutex_);
    waiting_ = std::move(orders);
    Pump();
  }

  void OnStored() override {
    const absl::MutexLock lock(mutex_);
    unstored_bytes_ -= unstored_.front();
    unstored_.pop_front();
    ReadAhead();
  }

  void Close(const absl::Status& reason) override {
    const absl::MutexLock lock(mutex_);
    if (close_reason_) return;
    close_reason_ = reason;
    Pump();
  }

  void OnReadDone(bool ok) override {
    // A revocation reaches only streams that the driver knows already.
    const absl::Status allowed = CallerOf(context_, tokens_).status();
    if (!ok || !allowed.ok()) {
      Close(allowed);
      return;
    }
    const absl::MutexLock lock(mutex_);
    unstored_bytes_ +=
        unstored_.emplace_back(incoming_.ByteSizeLong() + kBytesPerMessage);
    driver_.OnWorkerMessage(shared_from_this(), std::move(incoming_));
    reading_ = false;
    ReadAhead();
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
  // A commit takes all that has come, but a worker cannot fill our memory.
  void ReadAhead() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!close_reason_ && unstored_bytes_ < kMaxUnstoredBytes &&
        !std::exchange(reading_, true))
      StartRead(&incoming_);
  }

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
  const Tokens& tokens_;
  // Valid until OnDone().
  const grpc::ServerContextBase& context_;
  const std::string token_;
  std::shared_ptr<WorkerStream> self_;
  v1::WorkerMessage incoming_;

  absl::Mutex mutex_;
  v1::WorkerOrders outgoing_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::WorkerOrders> waiting_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> close_reason_ ABSL_GUARDED_BY(mutex_);
  // The sizes of the messages that the driver has yet to store.
  std::deque<size_t> unstored_ ABSL_GUARDED_BY(mutex_);
  size_t unstored_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

grpc::ServerBidiReactor<v1::WorkerMessage, v1::WorkerOrders>*
WorkerService::Attach(grpc::CallbackServerContext* context) {
  const auto stream =
      std::make_shared<WorkerStream>(driver_, tokens_, *context);
  stream->Begin();
  return stream.get();
}

}  // namespace vla

#include "worker/agent/coordinator_link.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/time/clock.h"
#include "common/net/channel.h"

namespace vla {
namespace {

constexpr absl::Duration kRetryInterval = absl::Milliseconds(200);
constexpr size_t kMessageBytes = 1 << 20;

}  // namespace

CoordinatorLink::CoordinatorLink(Home home, v1::WorkerIdentity identity,
                                 std::function<void()> on_change)
    : home_(std::move(home)),
      identity_(std::move(identity)),
      on_change_(std::move(on_change)),
      thread_([this] { Run(); }) {}

CoordinatorLink::~CoordinatorLink() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
  if (context_ != nullptr) context_->TryCancel();
}

void CoordinatorLink::Send(v1::WorkerReport report) {
  report.set_time_ms(absl::ToUnixMillis(absl::Now()));
  const absl::MutexLock lock(mutex_);
  report.set_sequence(++last_sequence_);
  outbox_.push_back(std::move(report));
}

std::optional<v1::WorkerOrders> CoordinatorLink::TakeOrders() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(orders_, std::nullopt);
}

bool CoordinatorLink::connected() const {
  const absl::MutexLock lock(mutex_);
  return connected_;
}

size_t CoordinatorLink::unacknowledged() const {
  const absl::MutexLock lock(mutex_);
  return outbox_.size();
}

int64_t CoordinatorLink::last_sequence() const {
  const absl::MutexLock lock(mutex_);
  return last_sequence_;
}

void CoordinatorLink::Run() {
  absl::Status last_error;
  while (true) {
    const absl::Status error = Converse();
    on_change_();
    const absl::MutexLock lock(mutex_);
    if (mutex_.AwaitWithTimeout(absl::Condition(&stopping_), kRetryInterval))
      return;
    if (std::exchange(last_error, error).code() != error.code()) {
      ABSL_LOG(WARNING) << "no coordinator; still trying: " << error.message();
    }
  }
}

absl::Status CoordinatorLink::Converse() {
  // Read anew each time: a coordinator that restarts may find its port taken.
  VLA_ASSIGN_OR_RETURN(const Endpoint endpoint, home_.ReadEndpoint());
  const auto stub = v1::WorkerService::NewStub(OpenChannel(endpoint.address));
  grpc::ClientContext context;
  Authorize(context, endpoint.token);
  {
    const absl::MutexLock lock(mutex_);
    if (stopping_) return absl::CancelledError();
    context_ = &context;
  }
  const std::unique_ptr<Stream> stream = stub->Attach(&context);
  {
    const std::jthread writer([&] { WriteReports(*stream); });
    ReadOrders(*stream);
    const absl::MutexLock lock(mutex_);
    context_ = nullptr;
    connected_ = false;
  }
  return FromGrpc(stream->Finish());
}

void CoordinatorLink::WriteReports(Stream& stream) {
  v1::WorkerMessage message;
  *message.mutable_identity() = identity_;
  int64_t written = 0;
  const auto has_work = [&] {
    mutex_.AssertReaderHeld();
    return context_ == nullptr || written < last_sequence_;
  };
  while (stream.Write(message)) {
    message.Clear();
    const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
    if (context_ == nullptr) return;
    const int64_t acknowledged = last_sequence_ - std::ssize(outbox_);
    written = std::max(written, acknowledged);
    size_t bytes = 0;
    for (const auto& report :
         outbox_ | std::views::drop(written - acknowledged)) {
      *message.add_reports() = report;
      ++written;
      bytes += report.ByteSizeLong();
      if (bytes > kMessageBytes) break;
    }
  }
}

void CoordinatorLink::ReadOrders(Stream& stream) {
  for (v1::WorkerOrders orders; stream.Read(&orders);) {
    {
      const absl::MutexLock lock(mutex_);
      ABSL_LOG_IF(INFO, !connected_) << "connected to the coordinator";
      connected_ = true;
      while (!outbox_.empty() &&
             outbox_.front().sequence() <= orders.acknowledged()) {
        outbox_.pop_front();
      }
      orders_ = orders;
    }
    on_change_();
  }
}

}  // namespace vla

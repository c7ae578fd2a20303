#include "worker/agent/coordinator_link.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/time/clock.h"
#include "common/net/channel.h"
#include "common/net/version.h"

namespace vla {
namespace {

constexpr absl::Duration kRetryInterval = absl::Milliseconds(200);
// A message wakes several threads on both sides, so quick steps share one.
constexpr absl::Duration kStepInterval = absl::Milliseconds(250);
constexpr size_t kMessageBytes = 1 << 20;

}  // namespace

CoordinatorLink::CoordinatorLink(Finder find, v1::WorkerIdentity identity,
                                 std::function<void()> on_change)
    : find_(std::move(find)),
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
  if (!report.rank().has_step()) last_urgent_ = last_sequence_;
  outbox_.push_back(std::move(report));
}

std::optional<v1::WorkerOrders> CoordinatorLink::TakeOrders() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(orders_, std::nullopt);
}

void CoordinatorLink::SendGpus(std::vector<v1::GpuUse> gpus) {
  const absl::MutexLock lock(mutex_);
  gpus_ = std::move(gpus);
}

absl::Status CoordinatorLink::refusal() const {
  const absl::MutexLock lock(mutex_);
  return refusal_;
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
    if (absl::IsUnauthenticated(error) || absl::IsPermissionDenied(error) ||
        absl::IsInvalidArgument(error) || absl::IsFailedPrecondition(error)) {
      const absl::MutexLock lock(mutex_);
      refusal_ = error;
    }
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
  absl::StatusOr<Endpoint> found = find_();
  if (!found.ok()) return absl::UnavailableError(found.status().message());
  const Endpoint& endpoint = *found;
  v1::WorkerIdentity identity = identity_;
  if (identity.address().empty() && !endpoint.public_host.empty()) {
    VLA_ASSIGN_OR_RETURN(*identity.mutable_address(),
                         OwnAddressTowards(endpoint.public_host));
  }
  const auto stub = v1::WorkerService::NewStub(OpenChannel(endpoint));
  grpc::ClientContext context;
  Authorize(context, endpoint.secret);
  AnnounceVersion(context);
  {
    const absl::MutexLock lock(mutex_);
    if (stopping_) return absl::CancelledError();
    context_ = &context;
  }
  const std::unique_ptr<Stream> stream = stub->Attach(&context);
  {
    const std::jthread writer([&] { WriteReports(*stream, identity); });
    ReadOrders(*stream);
    const absl::MutexLock lock(mutex_);
    context_ = nullptr;
    connected_ = false;
  }
  return FromGrpc(stream->Finish());
}

void CoordinatorLink::WriteReports(Stream& stream,
                                   v1::WorkerIdentity identity) {
  v1::WorkerMessage message;
  *message.mutable_identity() = std::move(identity);
  int64_t written = 0;
  const auto has_work = [&] {
    mutex_.AssertReaderHeld();
    return context_ == nullptr || written < last_sequence_ || !gpus_.empty();
  };
  const auto cannot_wait = [&] {
    mutex_.AssertReaderHeld();
    return context_ == nullptr || written < last_urgent_;
  };
  absl::Time steps_due = absl::InfinitePast();
  while (stream.Write(message)) {
    message.Clear();
    const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
    // As a timeout, so that a clock that is set back holds up nothing.
    mutex_.AwaitWithTimeout(absl::Condition(&cannot_wait),
                            std::min(steps_due - absl::Now(), kStepInterval));
    if (context_ == nullptr) return;
    for (v1::GpuUse& gpu : std::exchange(gpus_, {}))
      *message.add_gpus() = std::move(gpu);
    const int64_t acknowledged = last_sequence_ - std::ssize(outbox_);
    written = std::max(written, acknowledged);
    size_t bytes = 0;
    for (const auto& report :
         outbox_ | std::views::drop(written - acknowledged)) {
      *message.add_reports() = report;
      ++written;
      bytes += report.ByteSizeLong();
      if (report.rank().has_step()) steps_due = absl::Now() + kStepInterval;
      if (bytes > kMessageBytes) {
        steps_due = absl::InfinitePast();
        break;
      }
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

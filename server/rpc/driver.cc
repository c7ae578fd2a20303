#include "server/rpc/driver.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr absl::Duration kTickInterval = absl::Milliseconds(250);

// Orders that say nothing else go out no more often than this.
constexpr absl::Duration kAcknowledgeInterval = absl::Seconds(1);
// A disk that a checkpoint has filled is free again once that save has failed.
constexpr absl::Duration kCommitPatience = absl::Minutes(1);

constexpr size_t kLargeBatch = 32;
constexpr absl::Duration kLongestRest = absl::Milliseconds(600);

int64_t NowMs() { return absl::ToUnixMillis(absl::Now()); }

}  // namespace

Driver::Driver(Store store, Snapshot snapshot)
    : core_(std::move(snapshot), NowMs()),
      store_(std::move(store)),
      thread_([this] { Run(); }) {}

Driver::~Driver() {
  {
    const absl::MutexLock lock(queue_mutex_);
    stopping_ = true;
  }
  thread_.join();
}

void Driver::Post(Input input) {
  const absl::MutexLock lock(queue_mutex_);
  urgent_ |= input.urgent;
  queue_.push_back(std::move(input));
}

void Driver::Update(absl::FunctionRef<void(Coordinator&)> input) {
  absl::Notification stored;
  Post({[&] { input(core_); }, [&] { stored.Notify(); }, /*urgent=*/true});
  stored.WaitForNotification();
}

int64_t Driver::version() const {
  const absl::ReaderMutexLock lock(core_mutex_);
  return version_;
}

void Driver::WaitForChange(int64_t seen_version, absl::Duration timeout) const {
  const auto changed = [&] { return version_ != seen_version; };
  const absl::ReaderMutexLock lock(core_mutex_);
  core_mutex_.AwaitWithTimeout(absl::Condition(&changed), timeout);
}

void Driver::OnWorkerMessage(
    const std::shared_ptr<WorkerConnection>& connection,
    v1::WorkerMessage message) {
  Post({[this, connection, message = std::move(message)] {
          Receive(connection, message);
        },
        [connection] { connection->OnStored(); }});
}

void Driver::OnWorkerClosed(std::shared_ptr<WorkerConnection> connection) {
  Post({[this, connection = std::move(connection)] {
    const auto entry = names_.extract(connection.get());
    if (entry.empty()) return;
    ABSL_LOG(INFO) << "worker " << Quoted(entry.mapped()) << " disconnected";
    attached_.erase(entry.mapped());
    core_.Disconnect(entry.mapped());
  }});
}

void Driver::OnTokenRevoked(std::string token) {
  Post({[this, token = std::move(token)] {
    for (const auto& [name, attached] : attached_) {
      if (attached.connection->token() == token)
        attached.connection->Close(
            absl::UnauthenticatedError("the token was revoked"));
    }
  }});
}

void Driver::Receive(const std::shared_ptr<WorkerConnection>& connection,
                     const v1::WorkerMessage& message) {
  if (!names_.contains(connection.get())) {
    if (const absl::Status status = core_.Connect(message.identity());
        !status.ok()) {
      connection->Close(status);
      return;
    }
    const std::string& name = message.identity().name();
    ABSL_LOG(INFO) << "worker " << Quoted(name) << " connected";
    // The worker may notice a broken stream before we do.
    if (const auto old =
            std::exchange(attached_[name], {connection}).connection) {
      names_.erase(old.get());
      old->Close(absl::AbortedError("replaced by a newer stream"));
    }
    names_[connection.get()] = name;
  }
  for (const v1::WorkerReport& report : message.reports()) {
    core_.Report(names_[connection.get()], report);
  }
  if (constexpr int kMaxGpus = 64;
      !message.gpus().empty() && message.gpus_size() <= kMaxGpus) {
    core_.ReportGpus(names_[connection.get()],
                     {message.gpus().begin(), message.gpus().end()});
  }
}

void Driver::Run() {
  for (const JobMachine& job : core_.jobs()) board_.Put(job.FullStatus());
  const auto in_a_hurry = [this] {
    queue_mutex_.AssertReaderHeld();
    return stopping_ || urgent_;
  };
  absl::Duration rest;
  const auto has_work = [this] {
    queue_mutex_.AssertReaderHeld();
    return stopping_ || !queue_.empty();
  };
  while (true) {
    std::vector<Input> inputs;
    {
      const absl::MutexLock lock(queue_mutex_);
      queue_mutex_.AwaitWithTimeout(absl::Condition(&in_a_hurry), rest);
      queue_mutex_.AwaitWithTimeout(absl::Condition(&has_work), kTickInterval);
      if (stopping_ && queue_.empty()) return;
      inputs.swap(queue_);
      urgent_ = false;
    }
    const absl::Time start = absl::Now();
    RunBatch(inputs);
    // Under load, fewer and larger commits write each job's row less often.
    rest = inputs.size() < kLargeBatch
               ? absl::ZeroDuration()
               : std::min(4 * (absl::Now() - start), kLongestRest);
  }
}

void Driver::RunBatch(std::vector<Input>& inputs) {
  Effects effects;
  {
    const absl::MutexLock lock(core_mutex_);
    core_.Tick(NowMs());
    for (Input& input : inputs) input.apply();
    effects = core_.TakeEffects();
    Commit(effects);
    for (const std::string& id : effects.removed_jobs) board_.Remove(id);
    for (const v1::JobRecord& record : effects.jobs) {
      if (std::ranges::count(effects.removed_jobs, record.status().id()) == 0) {
        board_.Put((*core_.FindJob(record.status().id()))->FullStatus());
      }
    }
    if (!effects.jobs.empty()) ++version_;
  }
  for (Input& input : inputs) input.on_stored();
  const absl::Time now = absl::Now();
  while (!owed_.empty() && owed_.begin()->first <= now)
    effects.workers_to_order.insert(
        owed_.extract(owed_.begin()).value().second);
  for (const std::string& worker : effects.workers_to_order)
    SendOrders(worker, now);
}

void Driver::Commit(const Effects& effects) {
  const absl::Time deadline = absl::Now() + kCommitPatience;
  for (absl::Status status; !(status = store_.Commit(effects)).ok();
       absl::SleepFor(kTickInterval)) {
    ABSL_LOG_EVERY_N_SEC(WARNING, 10) << status.message();
    if (absl::Now() < deadline) continue;
    ABSL_LOG(ERROR) << status.message()
                    << ". Stopping; mend that, then run `vlactl up`.";
    std::_Exit(1);
  }
}

void Driver::SendOrders(const std::string& worker, absl::Time now) {
  const auto found = attached_.find(worker);
  if (found == attached_.end()) return;
  Attached& attached = found->second;
  v1::WorkerOrders orders = core_.OrdersFor(worker);
  const int64_t acknowledged = orders.acknowledged();
  orders.clear_acknowledged();
  std::string bytes = orders.SerializeAsString();
  if (const absl::Time due = attached.last_sent + kAcknowledgeInterval;
      bytes == attached.last_orders && now < due && !core_.IsLeaving(worker)) {
    owed_.emplace(due, worker);
    return;
  }
  owed_.erase({attached.last_sent + kAcknowledgeInterval, worker});
  attached.last_orders = std::move(bytes);
  attached.last_sent = now;
  orders.set_acknowledged(acknowledged);
  attached.connection->Send(std::move(orders));
}

}  // namespace vla

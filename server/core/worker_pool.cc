#include "server/core/worker_pool.h"

#include <algorithm>
#include <utility>

namespace vla {
namespace {

constexpr int64_t kDayMs = 86'400'000;

}  // namespace

WorkerPool::WorkerPool(std::vector<v1::WorkerRecord> records, Journal& journal)
    : journal_(journal) {
  for (v1::WorkerRecord& record : records) {
    const std::string name = record.identity().name();
    if (record.gone_ms() != 0) {
      gone_[name] = std::move(record);
    } else {
      present_[name] = {std::move(record), journal_.now_ms + kReturnTimeoutMs};
    }
  }
}

const v1::WorkerRecord* WorkerPool::Find(const std::string& name) const {
  if (const auto found = present_.find(name); found != present_.end())
    return &found->second.record;
  const auto found = gone_.find(name);
  return found == gone_.end() ? nullptr : &found->second;
}

v1::WorkerRecord& WorkerPool::Edit(const std::string& name) {
  journal_.changed_workers.insert(name);
  const auto found = present_.find(name);
  return found != present_.end() ? found->second.record : gone_.at(name);
}

bool WorkerPool::Strike(const std::string& name) {
  v1::WorkerRecord::Standing& standing = *Edit(name).mutable_standing();
  const int64_t gap_ms = journal_.now_ms - standing.last_strike_ms();
  if (gap_ms > 2 * kDayMs) standing.clear_quarantines();
  standing.set_strikes(gap_ms > kStrikeWindowMs ? 1 : standing.strikes() + 1);
  standing.set_last_strike_ms(journal_.now_ms);
  return standing.strikes() >= kStrikes && standing.quarantined_until_ms() == 0;
}

int64_t WorkerPool::Quarantine(const std::string& name,
                               const std::string& reason) {
  v1::WorkerRecord::Standing& standing = *Edit(name).mutable_standing();
  const int64_t length_ms =
      std::min(kQuarantineMs << std::min(standing.quarantines(), 10), kDayMs);
  standing.set_quarantines(standing.quarantines() + 1);
  standing.set_quarantined_until_ms(journal_.now_ms + length_ms);
  standing.set_reason(reason);
  return length_ms;
}

void WorkerPool::Pardon(const std::string& name) {
  v1::WorkerRecord::Standing& standing = *Edit(name).mutable_standing();
  standing.clear_strikes();
  standing.clear_quarantined_until_ms();
  standing.clear_reason();
  journal_.reschedule = true;
}

void WorkerPool::SetGpus(const std::string& name,
                         std::vector<v1::GpuUse> gpus) {
  present_.at(name).gpus = std::move(gpus);
}

void WorkerPool::Disconnect(const std::string& name) {
  present_.at(name).lost_at_ms = journal_.now_ms + kTimeoutMs;
}

void WorkerPool::Remove(const std::string& name) {
  Edit(name).set_gone_ms(journal_.now_ms);
  gone_[name] = std::move(present_.extract(name).mapped().record);
  journal_.reschedule = true;
}

void WorkerPool::Connect(const v1::WorkerIdentity& identity) {
  Worker& worker = present_[identity.name()];
  if (const auto earlier = gone_.extract(identity.name())) {
    *worker.record.mutable_standing() = earlier.mapped().standing();
  }
  if (!worker.record.has_identity())
    *worker.record.mutable_identity() = identity;
  // It has one from the moment that the cluster is shared.
  Edit(identity.name()).mutable_identity()->set_address(identity.address());
  worker.lost_at_ms.reset();
  journal_.reschedule = true;
}

std::vector<std::string> WorkerPool::Tick() {
  std::erase_if(gone_, [&](const auto& entry) {
    // The worker of an allocation never comes back under its name.
    const bool stale = (!entry.second.standing().drained() ||
                        !entry.second.identity().allocation().empty()) &&
                       journal_.now_ms - entry.second.gone_ms() > kDayMs;
    if (stale) journal_.changed_workers.insert(entry.first);
    return stale;
  });
  std::vector<std::string> overdue;
  for (const auto& [name, worker] : present_) {
    const int64_t until_ms = worker.record.standing().quarantined_until_ms();
    if (until_ms != 0 && until_ms <= journal_.now_ms) Pardon(name);
    if (worker.lost_at_ms && *worker.lost_at_ms <= journal_.now_ms)
      overdue.push_back(name);
  }
  return overdue;
}

}  // namespace vla

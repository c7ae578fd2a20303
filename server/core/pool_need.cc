// What the coordinator needs of its Slurm pool, and does with the news of it.
#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "server/core/coordinator.h"
#include "server/core/scheduler.h"

namespace vla {
namespace {

// How many more slots the job would take now.
int CountWantedSlots(const JobMachine& job, const Demand& demand,
                     int64_t now_ms) {
  if (job.WantsSlots())
    return job.record().not_before_ms() - now_ms > kShortPauseMs
               ? 0
               : demand.most();
  const v1::Gang& gang = job.record().gang();
  if (job.IsStopping() && !gang.displaced()) return 0;
  return std::max(demand.most() - gang.members_size(), 0);
}

PoolNeed::Worker::State StateInPool(const WorkerPool::Worker& worker) {
  using State = PoolNeed::Worker::State;
  if (worker.record.leaving()) return State::kLeaving;
  return worker.lost_at_ms ? State::kAway : State::kServing;
}

}  // namespace

bool Coordinator::EvaluationsLackWorker() const {
  for (const JobMachine* job : std::views::values(evaluating_)) {
    for (const v1::EvaluationRecord* ready : job->evaluations().Ready()) {
      const auto may = [&](const v1::WorkerIdentity& worker) {
        return MayEvaluate(worker, job->status(), ready->evaluation().suite());
      };
      // Any worker will do, since evaluations share slots.
      if (may(pool_->node) &&
          std::ranges::none_of(workers_.present(), [&](const auto& entry) {
            return entry.second.TakesWork() &&
                   may(entry.second.record.identity());
          }))
        return true;
    }
  }
  return false;
}

PoolNeed Coordinator::NeedOfPool() const {
  const int slots_per_node = pool_->node.slots_size();
  const std::vector<WorkerRoom> rooms = Rooms();
  std::vector<WorkerRoom> left = rooms;
  int missing = 0;
  for (const auto& [claim, job] : contending_) {
    const Demand demand(job->record(), rooms, /*alone=*/false, pool());
    if (!demand.pool_serves()) continue;
    const int wanted = CountWantedSlots(*job, demand, journal_.now_ms);
    missing += std::max(wanted - demand.CountFree(left), 0);
    demand.Reserve(wanted, left);
    if (missing >= pool_->max_nodes * slots_per_node) break;
  }
  if (missing == 0 && EvaluationsLackWorker()) missing = 1;

  std::set<std::string> needed;
  for (size_t i = 0; i < rooms.size(); ++i) {
    if (left[i].free_slots != rooms[i].free_slots)
      needed.insert(rooms[i].worker->name());
  }
  PoolNeed need = {(missing + slots_per_node - 1) / slots_per_node};
  for (const auto& [name, record] : workers_.gone()) {
    if (record.identity().allocation().empty()) continue;
    need.workers[record.identity().allocation()] = {
        .name = name,
        .state = PoolNeed::Worker::State::kGone,
        .gone_ms = record.gone_ms()};
  }
  for (const auto& [name, worker] : workers_.present()) {
    const v1::WorkerIdentity& identity = worker.record.identity();
    if (identity.allocation().empty()) continue;
    need.workers[identity.allocation()] = {
        .name = name,
        .state = StateInPool(worker),
        .busy = jobs_of_worker_.contains(name),
        .needed = needed.contains(name),
        .barred = !worker.InService(),
        .shortfall = pool_->Shortfall(identity)};
  }
  return need;
}

void Coordinator::SetPoolNews(std::vector<v1::Allocation> allocations,
                              std::string error) {
  pool_->allocations = std::move(allocations);
  pool_->error = std::move(error);
  journal_.reschedule = true;
}

v1::WorkerOrders Coordinator::OrphanedDeletions() const {
  v1::WorkerOrders orders;
  for (const JobMachine& job : jobs()) {
    const v1::JobRecord& record = job.record();
    if (record.paths_to_delete().empty() || record.has_gang() ||
        workers_.present().contains(record.storage_worker()))
      continue;
    // A worker that is not the pool's may come back, to a disk of its own.
    if (const v1::WorkerRecord* last = workers_.Find(record.storage_worker());
        last != nullptr && last->identity().allocation().empty() &&
        !job.status().removing())
      continue;
    for (const std::string& path : record.paths_to_delete()) {
      v1::WorkerOrders::Deletion& deletion = *orders.add_deletions();
      deletion.set_job_id(job.id());
      deletion.set_path(path);
    }
  }
  return orders;
}

}  // namespace vla

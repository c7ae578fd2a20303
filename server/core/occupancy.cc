// The coordinator's views of what each worker is doing.
#include <algorithm>

#include "server/core/coordinator.h"

namespace vla {

std::vector<EvaluationHost> Coordinator::EvaluationHosts() const {
  using Slot = EvaluationHost::Slot;
  std::vector<EvaluationHost> hosts;
  for (const auto& [name, worker] : workers_.present()) {
    if (!worker.TakesWork()) continue;
    EvaluationHost& host = hosts.emplace_back(&worker.record.identity());
    for (const std::string& id : SlotJobs(worker.record.identity())) {
      Slot& slot = host.slots.emplace_back(Slot::kFree);
      if (!id.empty())
        slot = jobs_by_id_.at(id).job->HasStepped() ? Slot::kBusy
                                                    : Slot::kStarting;
    }
    for (const v1::EvaluationRecord* running : EvaluationsOn(name)) {
      if (running->evaluation().shared()) {
        host.guests.push_back(running->slot());
      } else if (host.slots[running->slot()] == Slot::kFree) {
        host.slots[running->slot()] = Slot::kBusy;
      }
    }
  }
  return hosts;
}

std::vector<const v1::EvaluationRecord*> Coordinator::EvaluationsOn(
    const std::string& worker) const {
  std::vector<const v1::EvaluationRecord*> records;
  for (const JobMachine* job : JobsOn(worker)) {
    for (const v1::EvaluationRecord* record : job->evaluations().Running()) {
      if (record->evaluation().worker() == worker) records.push_back(record);
    }
  }
  return records;
}

std::vector<JobMachine*> Coordinator::JobsOn(const std::string& worker) const {
  std::vector<JobMachine*> jobs;
  if (const auto ids = jobs_of_worker_.find(worker);
      ids != jobs_of_worker_.end()) {
    for (const std::string& id : ids->second)
      jobs.push_back(jobs_by_id_.at(id).job);
  }
  return jobs;
}

std::vector<std::string> Coordinator::SlotJobs(
    const v1::WorkerIdentity& identity) const {
  std::vector<std::string> ids(identity.slots_size());
  for (const JobMachine* job : JobsOn(identity.name())) {
    for (const v1::Gang::Member& member : job->record().gang().members()) {
      if (member.worker() == identity.name()) ids[member.slot()] = job->id();
    }
  }
  return ids;
}

std::vector<WorkerRoom> Coordinator::Rooms() const {
  std::vector<WorkerRoom> rooms;
  for (const auto& [name, worker] : workers_.present()) {
    if (!worker.InService()) continue;
    WorkerRoom& room =
        rooms.emplace_back(&worker.record.identity(), worker.TakesWork());
    if (!worker.TakesWork()) continue;
    const std::vector<std::string> ids = SlotJobs(worker.record.identity());
    for (int slot = 0; slot < std::ssize(ids); ++slot) {
      if (ids[slot].empty()) room.free_slots.push_back(slot);
    }
    // Evaluations make way for jobs, but need not while other slots are free.
    for (const v1::EvaluationRecord* running : EvaluationsOn(name)) {
      std::ranges::stable_partition(
          room.free_slots, [&](int slot) { return slot != running->slot(); });
    }
  }
  return rooms;
}

v1::WorkerStatus Coordinator::StatusOf(const v1::WorkerRecord& record) const {
  v1::WorkerStatus status;
  const std::string& name = record.identity().name();
  *status.mutable_identity() = record.identity();
  status.set_reason(record.standing().reason());
  status.set_quarantined_until_ms(record.standing().quarantined_until_ms());
  const auto present = workers_.present().find(name);
  if (present == workers_.present().end()) {
    status.set_state("lost");
    for (int i = 0; i < record.identity().slots_size(); ++i)
      status.add_slot_jobs();
    return status;
  }
  bool busy = !EvaluationsOn(name).empty();
  for (const std::string& id : SlotJobs(record.identity())) {
    status.add_slot_jobs(id);
    busy |= !id.empty();
  }
  status.mutable_gpus()->Add(present->second.gpus.begin(),
                             present->second.gpus.end());
  status.set_state("ready");
  if (status.quarantined_until_ms() != 0) status.set_state("quarantined");
  if (record.standing().drained())
    status.set_state(busy ? "draining" : "drained");
  if (record.leaving()) status.set_state("leaving");
  if (present->second.lost_at_ms) status.set_state("disconnected");
  return status;
}

std::vector<v1::WorkerStatus> Coordinator::Workers() const {
  std::vector<v1::WorkerStatus> statuses;
  for (const auto& [name, worker] : workers_.present())
    statuses.push_back(StatusOf(worker.record));
  for (const auto& [name, record] : workers_.gone()) {
    if (!record.leaving() && !record.standing().drained())
      statuses.push_back(StatusOf(record));
  }
  return statuses;
}

}  // namespace vla

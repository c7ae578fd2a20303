#include "server/core/coordinator.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/resolve.h"
#include "google/protobuf/util/message_differencer.h"

namespace vla {
namespace {

constexpr size_t kMaxKeyBytes = 200;

absl::Status Validate(const v1::SubmitJobRequest& request) {
  if (request.submission_key().empty() ||
      request.submission_key().size() > kMaxKeyBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("submission_key must have 1 to ", kMaxKeyBytes,
                     " bytes, and be new for each job"));
  }
  std::vector<std::string> lines;
  for (const Problem& problem : CheckJob(request.job())) {
    lines.push_back(absl::StrCat(problem.key, ": ", problem.text));
  }
  if (lines.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

}  // namespace

Coordinator::Coordinator(Snapshot snapshot, int64_t now_ms) {
  journal_.now_ms = now_ms;
  journal_.reschedule = true;
  for (v1::WorkerRecord& record : snapshot.workers) {
    const std::string name = record.identity().name();
    workers_[name] = {std::move(record), now_ms + kWorkerTimeoutMs};
  }
  for (v1::JobRecord& record : snapshot.jobs) {
    const std::string id = record.status().id();
    Index(AddJob(std::move(record), std::move(snapshot.checkpoints[id]),
                 snapshot.evaluations[id]));
  }
}

JobMachine& Coordinator::AddJob(
    v1::JobRecord record, std::vector<v1::Checkpoint> checkpoints,
    const std::vector<v1::EvaluationRecord>& evaluations) {
  JobMachine& job = jobs_.emplace_back(
      std::move(record), std::move(checkpoints), evaluations, journal_);
  jobs_by_id_[job.id()] = &job;
  jobs_by_key_[job.record().submission_key()] = &job;
  return job;
}

void Coordinator::Index(JobMachine& job) {
  const std::pair<int64_t, int64_t> place = {
      -int64_t{job.status().job().resources().priority()},
      job.record().sequence()};
  if (job.WantsSlots()) {
    queue_[place] = &job;
  } else {
    queue_.erase(place);
  }
  if (job.evaluations().active().empty()) {
    evaluating_.erase(place);
  } else {
    evaluating_[place] = &job;
  }

  std::set<std::string>& workers = workers_of_job_[job.id()];
  for (const std::string& worker : workers) {
    jobs_of_worker_[worker].erase(job.id());
    workers_to_order_.insert(worker);
  }
  workers = job.Workers();
  for (const std::string& worker : workers) {
    jobs_of_worker_[worker].insert(job.id());
    workers_to_order_.insert(worker);
  }
  if (workers.empty()) workers_of_job_.erase(job.id());
}

void Coordinator::Tick(int64_t now_ms) {
  journal_.now_ms = now_ms;
  if (schedule_at_ms_ && *schedule_at_ms_ <= now_ms) {
    schedule_at_ms_.reset();
    journal_.reschedule = true;
  }
  std::vector<std::string> lost;
  for (const auto& [name, worker] : workers_) {
    if (worker.lost_at_ms && *worker.lost_at_ms <= now_ms) lost.push_back(name);
  }
  for (const std::string& name : lost) RemoveWorker(name);
  for (const auto& [id, workers] : workers_of_job_) jobs_by_id_[id]->OnTick();
}

Effects Coordinator::TakeEffects() {
  const auto settle = [&] {
    for (const std::string& id : journal_.changed_jobs) {
      JobMachine& job = *jobs_by_id_[id];
      job.Settle(workers_.contains(job.record().storage_worker()));
      Index(job);
    }
  };
  settle();
  if (journal_.reschedule) {
    ScheduleJobs();
    settle();
    ScheduleEvaluations();
  }
  journal_.reschedule = false;

  Effects effects;
  for (const std::string& id : std::exchange(journal_.changed_jobs, {})) {
    effects.jobs.push_back(jobs_by_id_[id]->record());
  }
  effects.history = std::exchange(journal_.history, {});
  for (const std::string& name : std::exchange(changed_workers_, {})) {
    if (const auto found = workers_.find(name); found != workers_.end()) {
      effects.workers.push_back(found->second.record);
      workers_to_order_.insert(name);
    } else {
      effects.removed_workers.push_back(name);
    }
  }
  effects.workers_to_order = std::exchange(workers_to_order_, {});
  return effects;
}

void Coordinator::ScheduleJobs() {
  std::vector<WorkerRoom> rooms = Rooms();
  bool blocked = false;
  for (auto next = queue_.begin(); next != queue_.end();) {
    JobMachine& job = *(next++)->second;
    const Placement placement =
        PlaceGang(job.status().job().resources(), rooms);
    if (placement.verdict == Placement::Verdict::kImpossible) {
      // One that has run can do so again when its GPUs are back.
      if (job.status().attempt() > 0) {
        job.Wait("a worker with a GPU");
      } else {
        job.Fail(placement.explanation);
        Index(job);
      }
    } else if (placement.verdict == Placement::Verdict::kWaitForWorkers) {
      job.Wait(placement.explanation);
    } else if (blocked) {
      job.Wait("the jobs ahead of it in the queue");
    } else if (placement.verdict == Placement::Verdict::kWaitForSlots) {
      job.Wait(placement.explanation);
      blocked = true;
    } else if (job.record().not_before_ms() > journal_.now_ms) {
      job.Wait("a pause between failed starts to end");
      schedule_at_ms_ = job.record().not_before_ms();
      blocked = true;
    } else {
      job.Start(placement);
      for (const v1::Gang::Member& member : placement.members) {
        for (const auto& [place, other] : evaluating_)
          other->evaluations().Yield(member.worker(), member.slot());
      }
      Index(job);
      rooms = Rooms();
    }
  }
}

std::vector<EvaluationHost> Coordinator::EvaluationHosts() const {
  using Slot = EvaluationHost::Slot;
  std::vector<EvaluationHost> hosts;
  for (const auto& [name, worker] : workers_) {
    if (!worker.TakesWork()) continue;
    EvaluationHost& host = hosts.emplace_back(&worker.record.identity());
    for (const std::string& id : SlotJobs(worker)) {
      Slot& slot = host.slots.emplace_back(Slot::kFree);
      if (!id.empty())
        slot = jobs_by_id_.at(id)->HasStepped() ? Slot::kBusy : Slot::kStarting;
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

void Coordinator::ScheduleEvaluations() {
  if (evaluating_.empty()) return;
  std::vector<EvaluationHost> hosts = EvaluationHosts();
  for (const auto& [place, job] : evaluating_) {
    for (const v1::EvaluationRecord* ready : job->evaluations().Ready()) {
      const std::optional<Seat> seat =
          PlaceEvaluation(job->record(), *ready, hosts);
      if (!seat) continue;
      job->evaluations().Start(ready->evaluation().id(), *seat);
      Index(*job);
      hosts = EvaluationHosts();
    }
  }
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
      jobs.push_back(jobs_by_id_.at(id));
  }
  return jobs;
}

std::vector<std::string> Coordinator::SlotJobs(const Worker& worker) const {
  const v1::WorkerIdentity& identity = worker.record.identity();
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
  for (const auto& [name, worker] : workers_) {
    WorkerRoom& room = rooms.emplace_back(&worker.record.identity());
    if (!worker.TakesWork()) continue;
    const std::vector<std::string> ids = SlotJobs(worker);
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

absl::StatusOr<std::string> Coordinator::Submit(
    const v1::SubmitJobRequest& request, const std::string& new_id,
    const std::string& default_output_dir) {
  VLA_RETURN_IF_ERROR(Validate(request));
  if (const auto earlier = jobs_by_key_.find(request.submission_key());
      earlier != jobs_by_key_.end()) {
    const JobMachine& job = *earlier->second;
    if (google::protobuf::util::MessageDifferencer::Equals(
            job.record().submitted(), request.job())) {
      return job.id();
    }
    return absl::AlreadyExistsError(
        absl::StrCat("this submission_key belongs to job ", job.id(),
                     ", which has other settings; choose a new key"));
  }

  v1::JobRecord record;
  record.set_sequence(jobs_.empty() ? 1 : jobs_.back().record().sequence() + 1);
  record.set_submission_key(request.submission_key());
  *record.mutable_submitted() = request.job();
  v1::JobStatus& status = *record.mutable_status();
  v1::Job& job = *status.mutable_job() = WithDefaults(request.job());
  if (!job.has_output_dir()) job.set_output_dir(default_output_dir);
  status.set_id(new_id);
  status.set_state(v1::JOB_STATE_QUEUED);
  status.set_total_steps(job.train().steps());
  status.set_checkpoint_dir(
      (std::filesystem::path(job.output_dir()) / new_id).string());
  status.set_submitted_ms(journal_.now_ms);
  const std::string message = "submitted " + job.name();
  AddJob(std::move(record), {}, {}).Announce("submitted", message);
  journal_.reschedule = true;
  return new_id;
}

absl::StatusOr<JobMachine*> Coordinator::FindJob(const std::string& reference) {
  VLA_ASSIGN_OR_RETURN(const JobMachine* job,
                       std::as_const(*this).FindJob(reference));
  return jobs_by_id_.at(job->id());
}

absl::StatusOr<const JobMachine*> Coordinator::FindJob(
    const std::string& reference) const {
  if (const auto found = jobs_by_id_.find(reference);
      found != jobs_by_id_.end()) {
    return found->second;
  }
  std::vector<const JobMachine*> named;
  for (const JobMachine& job : jobs_) {
    if (job.status().job().name() == reference) named.push_back(&job);
  }
  if (named.size() == 1) return named[0];
  if (named.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "there is no job ", Quoted(reference), "; `vlactl jobs` lists them"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      named.size(), " jobs are named ", Quoted(reference),
      "; give an id, such as that of the newest, ", named.back()->id()));
}

absl::Status Coordinator::Connect(const v1::WorkerIdentity& identity) {
  const std::string& name = identity.name();
  if (name.empty() || identity.incarnation().empty() ||
      identity.slots().empty() ||
      std::ranges::any_of(identity.slots(), [](const v1::Slot& slot) {
        return slot.cores() < 1;
      })) {
    return absl::InvalidArgumentError(
        "a worker needs a name, an incarnation, and slots with cores");
  }
  if (const auto known = workers_.find(name);
      known != workers_.end() &&
      known->second.record.identity().incarnation() != identity.incarnation()) {
    if (!known->second.lost_at_ms) {
      return absl::AlreadyExistsError(
          absl::StrCat("another worker is connected as ", Quoted(name),
                       "; choose a different --name"));
    }
    RemoveWorker(name);
  }
  const auto [entry, added] = workers_.try_emplace(name);
  if (added) *entry->second.record.mutable_identity() = identity;
  entry->second.lost_at_ms.reset();
  changed_workers_.insert(name);
  journal_.reschedule = true;
  return absl::OkStatus();
}

void Coordinator::Report(const std::string& worker,
                         const v1::WorkerReport& report) {
  v1::WorkerRecord& record = workers_.at(worker).record;
  if (report.sequence() <= record.last_sequence()) return;
  record.set_last_sequence(report.sequence());
  changed_workers_.insert(worker);

  if (report.has_leaving()) {
    record.set_leaving(true);
    for (JobMachine* job : JobsOn(worker)) job->OnWorkerLeaving(worker);
    return;
  }
  const auto job = jobs_by_id_.find(
      report.has_rank() ? report.rank().job_id() : report.deleted().job_id());
  if (job == jobs_by_id_.end()) return;
  if (report.has_rank()) {
    job->second->OnReport(worker, report.time_ms(), report.rank());
  } else {
    job->second->OnDeleted(report.deleted());
  }
}

void Coordinator::Disconnect(const std::string& worker) {
  Worker& state = workers_.at(worker);
  state.lost_at_ms = journal_.now_ms + kWorkerTimeoutMs;
  if (state.record.leaving() && JobsOn(worker).empty()) RemoveWorker(worker);
}

void Coordinator::RemoveWorker(const std::string& name) {
  for (JobMachine* job : JobsOn(name)) job->OnWorkerLost(name);
  workers_.erase(name);
  changed_workers_.insert(name);
  journal_.reschedule = true;
}

v1::WorkerOrders Coordinator::OrdersFor(const std::string& worker) const {
  v1::WorkerOrders orders;
  if (const auto found = workers_.find(worker); found != workers_.end()) {
    orders.set_acknowledged(found->second.record.last_sequence());
    for (const JobMachine* job : JobsOn(worker)) job->AddOrders(worker, orders);
  }
  return orders;
}

std::vector<v1::WorkerStatus> Coordinator::Workers() const {
  std::vector<v1::WorkerStatus> statuses;
  for (const auto& [name, worker] : workers_) {
    v1::WorkerStatus& status = statuses.emplace_back();
    *status.mutable_identity() = worker.record.identity();
    status.set_state(worker.record.leaving() ? "leaving" : "ready");
    if (worker.lost_at_ms) status.set_state("disconnected");
    for (const std::string& id : SlotJobs(worker)) status.add_slot_jobs(id);
  }
  return statuses;
}

}  // namespace vla

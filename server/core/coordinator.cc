#include "server/core/coordinator.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/resolve.h"
#include "google/protobuf/util/message_differencer.h"
#include "server/core/scheduler.h"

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

constexpr char kNobodyRunsCommands[] =
    "no worker runs this user's own commands; an admin can start one with "
    "--run-commands";

bool AnyMayEvaluate(const WorkerPool& workers, const NodePool* pool,
                    const v1::JobStatus& job, const std::string& suite) {
  if (pool != nullptr && MayEvaluate(pool->node, job, suite)) return true;
  // One that has left may only be restarting.
  return std::ranges::any_of(workers.present(),
                             [&](const auto& entry) {
                               return MayEvaluate(
                                   entry.second.record.identity(), job, suite);
                             }) ||
         std::ranges::any_of(workers.gone(), [&](const auto& entry) {
           return MayEvaluate(entry.second.identity(), job, suite);
         });
}

}  // namespace

Coordinator::Coordinator(Snapshot snapshot, int64_t now_ms)
    : journal_{.now_ms = now_ms, .reschedule = true},
      workers_(std::move(snapshot.workers), journal_),
      pool_(std::move(snapshot.pool)) {
  for (v1::JobRecord& record : snapshot.jobs) {
    const std::string id = record.status().id();
    if (record.status().owner().empty())
      record.mutable_status()->set_owner(kOwner);
    Index(AddJob(std::move(record), std::move(snapshot.checkpoints[id]),
                 snapshot.evaluations[id]));
  }
  for (const JobMachine& job : jobs()) HoldOrigins(job);
}

JobMachine& Coordinator::AddJob(
    v1::JobRecord&& record, std::vector<v1::Checkpoint>&& checkpoints,
    const std::vector<v1::EvaluationRecord>& evaluations) {
  const int64_t sequence = record.sequence();
  last_sequence_ =
      std::max({last_sequence_, sequence, record.resumed_sequence()});
  JobMachine& job =
      jobs_
          .try_emplace(sequence, std::move(record), std::move(checkpoints),
                       evaluations, journal_)
          .first->second;
  jobs_by_id_.emplace(job.id(), Entry{&job});
  jobs_by_key_[{job.status().owner(), job.record().submission_key()}] = &job;
  return job;
}

void Coordinator::Index(JobMachine& job) {
  Entry& entry = jobs_by_id_.at(job.id());
  contending_.erase(entry.claim);
  evaluating_.erase(entry.claim);
  entry.claim = {
      -int64_t{job.status().job().resources().priority()},
      std::max(job.record().sequence(), job.record().resumed_sequence())};
  if (job.WantsSlots() || job.record().has_gang())
    contending_[entry.claim] = &job;
  if (!job.evaluations().active().empty()) evaluating_[entry.claim] = &job;

  for (const std::string& worker : entry.workers) {
    jobs_of_worker_[worker].erase(job.id());
    if (jobs_of_worker_[worker].empty()) jobs_of_worker_.erase(worker);
    workers_to_order_.insert(worker);
  }
  entry.workers = job.Workers();
  for (const std::string& worker : entry.workers) {
    jobs_of_worker_[worker].insert(job.id());
    workers_to_order_.insert(worker);
  }
}

void Coordinator::Tick(int64_t now_ms) {
  journal_.now_ms = now_ms;
  if (schedule_at_ms_ && *schedule_at_ms_ <= now_ms) journal_.reschedule = true;
  for (const std::string& name : workers_.Tick()) RemoveWorker(name);
  for (const auto& [claim, job] : contending_) job->OnTick();
}

void Coordinator::SettleChangedJobs() {
  for (const std::string& id : journal_.changed_jobs) {
    JobMachine& job = *jobs_by_id_.at(id).job;
    job.Settle(workers_.present().contains(job.record().storage_worker()));
    Index(job);
  }
}

Effects Coordinator::TakeEffects() {
  // A copy, since a job whose checkpoint is released changes too.
  for (const std::string& id : std::set(journal_.changed_jobs))
    HoldOrigins(*jobs_by_id_.at(id).job);
  SettleChangedJobs();
  for (const Journal::Blame& blame : std::exchange(journal_.blames, {}))
    Weigh(blame);
  if (journal_.reschedule) {
    ScheduleGangs();
    SettleChangedJobs();
    ScheduleEvaluations();
    SettleChangedJobs();
  }
  journal_.reschedule = false;

  Effects effects;
  for (const std::string& id : std::exchange(journal_.changed_jobs, {})) {
    const JobMachine& job = *jobs_by_id_.at(id).job;
    effects.jobs.push_back(job.record());
    if (!job.IsRemoved()) continue;
    effects.removed_jobs.push_back(id);
    jobs_by_key_.erase({job.status().owner(), job.record().submission_key()});
    jobs_by_id_.erase(id);
    jobs_.erase(effects.jobs.back().sequence());
  }
  effects.history = std::exchange(journal_.history, {});
  for (const std::string& name : std::exchange(journal_.changed_workers, {})) {
    if (const v1::WorkerRecord* record = workers_.Find(name)) {
      effects.workers.push_back(*record);
      workers_to_order_.insert(name);
    } else {
      effects.removed_workers.push_back(name);
    }
  }
  effects.workers_to_order = std::exchange(workers_to_order_, {});
  return effects;
}

void Coordinator::Weigh(const Journal::Blame& blame) {
  JobMachine& job = *jobs_by_id_.at(blame.job_id).job;
  if (workers_.Find(blame.worker) == nullptr) return;
  if (const std::string accused = job.record().accused_worker();
      job.record().accused_until_ms() > journal_.now_ms &&
      accused != blame.worker) {
    if (workers_.Find(accused) != nullptr) {
      workers_.Pardon(accused);
      job.Announce("notice",
                   absl::StrCat("the job fails on other workers too, so ",
                                accused, " gets work again"));
      job.Accuse("", job.record().accused_until_ms());
    }
    return;
  }
  if (!workers_.Strike(blame.worker)) return;
  // A host that fails now and then is better than none.
  std::vector<WorkerRoom> others = Rooms();
  std::erase_if(others, [&](const WorkerRoom& room) {
    return room.worker->name() == blame.worker;
  });
  if (const Demand demand(job.record(), others, /*alone=*/false, pool());
      demand.slots() < demand.least() && !demand.pool_serves())
    return;

  const std::string reason =
      absl::StrCat(WorkerPool::kStrikes, " failures in a row; the last was of ",
                   job.id(), ": ", blame.cause);
  const int64_t length_ms = workers_.Quarantine(blame.worker, reason);
  job.Accuse(blame.worker, journal_.now_ms + WorkerPool::kStrikeWindowMs);
  job.Announce(
      "worker_quarantined",
      absl::StrCat("worker ", blame.worker,
                   " keeps failing, and gets no work for ",
                   FormatSeconds(static_cast<double>(length_ms) / 1000)));
}

void Coordinator::ScheduleGangs() {
  const auto order = std::views::values(contending_);
  const Scheduled scheduled = ScheduleJobs(
      std::vector<JobMachine*>(order.begin(), order.end()), Rooms(),
      workers_.present().size() == 1 && !pool_, pool(), journal_.now_ms);
  schedule_at_ms_ = scheduled.again_at_ms;
  for (const JobMachine* job : scheduled.started) {
    for (const v1::Gang::Member& member : job->record().gang().members()) {
      for (JobMachine* other : JobsOn(member.worker()))
        other->evaluations().Yield(member.worker(), member.slot());
    }
  }
}

void Coordinator::ScheduleEvaluations() {
  if (evaluating_.empty()) return;
  std::vector<EvaluationHost> hosts = EvaluationHosts();
  for (const auto& [claim, job] : JobOrder(evaluating_)) {
    for (const v1::EvaluationRecord* ready : job->evaluations().Ready()) {
      const v1::Evaluation& evaluation = ready->evaluation();
      if (const std::optional<Seat> seat =
              PlaceEvaluation(job->record(), *ready, hosts)) {
        job->evaluations().Start(evaluation.id(), *seat);
        Index(*job);
        hosts = EvaluationHosts();
      } else if ((!hosts.empty() || pool_) &&
                 !AnyMayEvaluate(workers_, pool(), job->status(),
                                 evaluation.suite())) {
        job->evaluations().Refuse(evaluation.id(), kNobodyRunsCommands);
      }
    }
  }
}

absl::StatusOr<std::string> Coordinator::Submit(
    const v1::SubmitJobRequest& request, const std::string& new_id,
    const std::string& default_output_dir, const std::string& owner) {
  VLA_RETURN_IF_ERROR(Validate(request));
  if (const auto earlier = jobs_by_key_.find({owner, request.submission_key()});
      earlier != jobs_by_key_.end()) {
    const JobMachine& job = *earlier->second;
    if (request.key_suffices() ||
        google::protobuf::util::MessageDifferencer::Equals(
            job.record().submitted(), request.job())) {
      return job.id();
    }
    return absl::AlreadyExistsError(
        absl::StrCat("this submission_key belongs to job ", job.id(),
                     ", which has other settings; choose a new key"));
  }

  v1::JobRecord record;
  VLA_ASSIGN_OR_RETURN(*record.mutable_origins(),
                       FindOrigins(request.job(), {}));
  if (request.check_only()) return new_id;
  record.set_sequence(last_sequence_ + 1);
  record.set_submission_key(request.submission_key());
  *record.mutable_submitted() = request.job();
  v1::JobStatus& status = *record.mutable_status();
  v1::Job& job = *status.mutable_job() = WithDefaults(request.job());
  if (!job.has_output_dir()) job.set_output_dir(default_output_dir);
  status.set_id(new_id);
  status.set_owner(owner);
  status.set_state(v1::JOB_STATE_QUEUED);
  status.set_total_steps(PlannedSteps(job));
  status.set_checkpoint_dir(
      (std::filesystem::path(job.output_dir()) / new_id).string());
  status.set_submitted_ms(journal_.now_ms);
  const std::string message = "submitted " + job.name();
  JobMachine& added = AddJob(std::move(record), {}, {});
  added.Announce("submitted", message);
  for (const v1::JobRecord::Origin& origin : added.record().origins()) {
    added.Announce("weights", absl::StrCat("will start from step ",
                                           origin.checkpoint().step(),
                                           " of job ", origin.job_id()));
  }
  for (const v1::Suite& suite : added.status().job().evaluation().suites()) {
    if ((!workers_.present().empty() || pool_) &&
        !AnyMayEvaluate(workers_, pool(), added.status(), suite.name())) {
      added.Announce("notice",
                     absl::StrCat("the suite ", suite.name(),
                                  " will fail: ", kNobodyRunsCommands));
    }
  }
  journal_.reschedule = true;
  return new_id;
}

absl::StatusOr<JobMachine*> Coordinator::FindJob(const std::string& reference) {
  VLA_ASSIGN_OR_RETURN(const JobMachine* job,
                       std::as_const(*this).FindJob(reference));
  return jobs_by_id_.at(job->id()).job;
}

absl::StatusOr<const JobMachine*> Coordinator::FindJob(
    const std::string& reference) const {
  if (const auto found = jobs_by_id_.find(reference);
      found != jobs_by_id_.end()) {
    return found->second.job;
  }
  std::vector<const JobMachine*> named;
  for (const JobMachine& job : jobs()) {
    if (job.status().job().name() == reference) named.push_back(&job);
  }
  if (named.size() == 1) return named[0];
  if (named.empty()) {
    const auto in_group = [&](const JobMachine& job) {
      return job.status().job().group() == reference;
    };
    if (!reference.empty() && std::ranges::any_of(jobs(), in_group)) {
      return absl::NotFoundError(
          absl::StrCat(reference, " is a group, and this takes one job; ",
                       "`vlactl jobs ", reference, "` lists them"));
    }
    return absl::NotFoundError(absl::StrCat(
        "there is no job ", Quoted(reference), "; `vlactl jobs` lists them"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      named.size(), " jobs are named ", Quoted(reference),
      "; give an id, such as that of the newest, ", named.back()->id()));
}

absl::StatusOr<std::vector<std::string>> Coordinator::Resume(
    JobMachine& job, const v1::Job& given) {
  VLA_ASSIGN_OR_RETURN(Origins origins,
                       FindOrigins(given, job.record().origins()));
  return job.Resume(given, std::move(origins), ++last_sequence_);
}

absl::Status Coordinator::Remove(JobMachine& job) {
  VLA_RETURN_IF_ERROR(CheckNobodyStartsFrom(job));
  const std::string folder = job.status().checkpoint_dir() + "/";
  for (const JobMachine& other : jobs()) {
    // Listing the settings of every job would take far longer.
    if (&other == &job ||
        !absl::StrContains(other.status().job().SerializeAsString(), job.id()))
      continue;
    for (const auto& [key, text] : SettingsOf(other.status().job())) {
      if (!absl::StrContains(text + "/", folder) ||
          (key.starts_with("pretrained.") && !other.NeedsOrigins()))
        continue;
      return absl::FailedPreconditionError(
          absl::StrCat("job ", other.id(), " needs ", text, " as its ", key,
                       "; remove that job first"));
    }
  }
  // On a cluster that shares its files, any other will do.
  std::string worker;
  for (const auto& [name, candidate] : workers_.present()) {
    if (!candidate.lost_at_ms &&
        (worker.empty() || name == job.record().storage_worker()))
      worker = name;
  }
  // The folder is then among OrphanedDeletions().
  if (worker.empty() && pool_) worker = pool_->node.name();
  return job.Remove(worker);
}

absl::StatusOr<v1::WorkerStatus> Coordinator::Drain(
    const v1::DrainWorkerRequest& request) {
  const std::string& name = request.worker();
  if (workers_.Find(name) == nullptr) {
    return absl::NotFoundError(absl::StrCat("there is no worker ", Quoted(name),
                                            "; `vlactl workers` lists them"));
  }
  v1::WorkerRecord& record = workers_.Edit(name);
  record.mutable_standing()->set_drained(!request.undo());
  if (request.undo()) {
    workers_.Pardon(name);
  } else {
    for (JobMachine* job : JobsOn(name))
      job->OnWorkerLeaving(name, "being drained");
  }
  journal_.reschedule = true;
  return StatusOf(record);
}

absl::Status Coordinator::Connect(const v1::WorkerIdentity& identity) {
  const std::string& name = identity.name();
  if (name.empty() || name.size() > kMaxKeyBytes ||
      identity.incarnation().empty() || identity.slots().empty() ||
      std::ranges::any_of(identity.slots(), [](const v1::Slot& slot) {
        return slot.cores() < 1;
      })) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker needs a name of up to ", kMaxKeyBytes,
                     " bytes, an incarnation, and slots with cores"));
  }
  if (const auto known = workers_.present().find(name);
      known != workers_.present().end() &&
      known->second.record.identity().incarnation() != identity.incarnation()) {
    if (!known->second.lost_at_ms) {
      return absl::AlreadyExistsError(
          absl::StrCat("another worker is connected as ", Quoted(name),
                       "; choose a different --name"));
    }
    RemoveWorker(name);
  }
  workers_.Connect(identity);
  return absl::OkStatus();
}

void Coordinator::Report(const std::string& worker,
                         const v1::WorkerReport& report) {
  if (report.sequence() <= workers_.Find(worker)->last_sequence()) return;
  v1::WorkerRecord& record = workers_.Edit(worker);
  record.set_last_sequence(report.sequence());

  if (report.has_leaving()) {
    Retire(worker, record.identity().allocation().empty()
                       ? "shutting down"
                       : "at the end of its allocation");
    return;
  }
  const auto found = jobs_by_id_.find(
      report.has_rank() ? report.rank().job_id() : report.deleted().job_id());
  if (found == jobs_by_id_.end()) return;
  if (report.has_rank()) {
    found->second.job->OnReport(worker, report.time_ms(), report.rank());
  } else {
    found->second.job->OnDeleted(report.deleted());
  }
}

void Coordinator::Retire(const std::string& worker, std::string_view how) {
  if (!workers_.present().contains(worker)) return;
  workers_.Edit(worker).set_leaving(true);
  for (JobMachine* job : JobsOn(worker)) job->OnWorkerLeaving(worker, how);
  journal_.reschedule = true;
}

void Coordinator::Disconnect(const std::string& worker) {
  workers_.Disconnect(worker);
  if (IsLeaving(worker) && JobsOn(worker).empty()) RemoveWorker(worker);
}

void Coordinator::RemoveWorker(const std::string& name) {
  for (JobMachine* job : JobsOn(name)) job->OnWorkerLost(name);
  workers_.Remove(name);
}

v1::WorkerOrders Coordinator::OrdersFor(const std::string& worker) const {
  v1::WorkerOrders orders;
  if (const auto found = workers_.present().find(worker);
      found != workers_.present().end()) {
    orders.set_acknowledged(found->second.record.last_sequence());
    for (const JobMachine* job : JobsOn(worker)) job->AddOrders(worker, orders);
  }
  return orders;
}

bool Coordinator::IsLeaving(const std::string& worker) const {
  const v1::WorkerRecord* record = workers_.Find(worker);
  return record != nullptr && record->leaving();
}

}  // namespace vla

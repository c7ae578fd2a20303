#include "server/core/scheduler.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

// So that restarts take at most about a tenth of a job's time.
constexpr int kStartsBeforeGrowth = 10;

class Pass {
 public:
  Pass(std::span<JobMachine* const> jobs, std::vector<WorkerRoom> cluster,
       bool alone, const NodePool* pool, int64_t now_ms)
      : jobs_(jobs),
        cluster_(std::move(cluster)),
        alone_(alone),
        pool_(pool),
        now_ms_(now_ms) {
    for (const WorkerRoom& room : cluster_) {
      if (room.takes_work) usable_[room.worker->name()] = room.worker;
      allocations_.insert(room.worker->allocation());
    }
  }

  Scheduled Run() && {
    for (size_t place = 0; place < jobs_.size(); ++place) {
      if (jobs_[place]->WantsSlots())
        Admit(*jobs_[place], jobs_.subspan(place + 1));
    }
    // Those that are stopping already have the first claim.
    for (const bool stopping : {true, false}) {
      for (JobMachine* job : jobs_) {
        if (job->record().gang().growing() == stopping) Grow(*job);
      }
    }
    return std::move(result_);
  }

 private:
  void WakeAt(int64_t time_ms) {
    result_.again_at_ms =
        std::min(result_.again_at_ms.value_or(time_ms), time_ms);
  }

  void Admit(JobMachine& job, std::span<JobMachine* const> later) {
    if (const int64_t not_before_ms = job.record().not_before_ms();
        not_before_ms > now_ms_) {
      job.Wait("a pause between failed attempts to end");
      WakeAt(not_before_ms);
      if (not_before_ms - now_ms_ <= kShortPauseMs) {
        const Demand demand(job.record(), cluster_, alone_, pool_);
        demand.Reserve(demand.least(), cluster_);
      }
      return;
    }
    // What did not fit earlier in this pass will not fit now.
    const std::string shape = absl::StrCat(
        job.record().saw_several_workers(), job.record().avoided_worker(),
        job.status().job().has_command() ? "/" + job.status().owner() + "/"
                                         : "",
        job.status().job().resources().SerializeAsString());
    if (const auto known = reasons_.find(shape); known != reasons_.end()) {
      job.Wait(known->second);
      return;
    }
    const Demand demand(job.record(), cluster_, alone_, pool_);
    if (demand.one_machine() && demand.cuda() &&
        cluster_[0].worker->slots(0).gpu_uuid().empty() &&
        job.status().attempt() == 0) {
      job.Fail(
          "the job needs a GPU, but this machine offers no GPU. Set "
          "resources.device to auto or cpu, or check nvidia-smi and build with "
          "`./dev build --cuda`.");
    } else if (demand.slots() < demand.least() &&
               !job.record().avoided_worker().empty()) {
      job.Fail(std::string(job.record().avoided_error()));
    } else if (demand.slots() < demand.least() && pool_ != nullptr) {
      job.Wait(reasons_[shape] = demand.pool_serves()
                                     ? ExplainShortage(demand)
                                     : ExplainMisfit(job, demand));
    } else if (cluster_.empty()) {
      job.Wait(
          "a worker that is in service; `vlactl up` starts one, and `vlactl "
          "workers` lists them");
    } else if (demand.slots() < demand.least()) {
      job.Wait(reasons_[shape] =
                   absl::StrCat("more workers, since the present ones can "
                                "never run it: it needs ",
                                demand.Describe(demand.least()),
                                " and the cluster has ", demand.slots()));
    } else if (const int missing = demand.least() - demand.CountFree(cluster_);
               missing <= 0) {
      Start(job, demand);
    } else if (!MakeRoom(job, demand, missing, later)) {
      job.Wait(reasons_[shape] = ExplainShortage(demand));
    }
  }

  std::string ExplainShortage(const Demand& demand) const {
    if (!demand.pool_serves()) return demand.Describe(demand.least(), "free ");
    return pool_->ExplainWait(demand.Describe(demand.least()), allocations_);
  }

  std::string ExplainMisfit(const JobMachine& job, const Demand& demand) const {
    std::string text = absl::StrCat(
        "other workers, since the Slurm pool can never run it: it needs ",
        demand.Describe(demand.least()), ", and the pool has at most ",
        pool_->Describe());
    const v1::Slot& slot = pool_->node.slots(0);
    if (job.status().job().resources().has_min_gpu_memory_gb() &&
        !slot.gpu_uuid().empty() && slot.gpu_memory_bytes() == 0)
      text += ", with no gpu_memory_gb given";
    if (job.status().job().has_command() &&
        !RunsCommandsOf(pool_->node, job.status().owner()))
      text += ", with run_commands off";
    return text;
  }

  void Start(JobMachine& job, const Demand& demand) {
    Placement placement = PlaceGang(demand, cluster_);
    const v1::Resources& wanted = job.status().job().resources();
    const int64_t ranks = std::ssize(placement.members);
    if (ranks <
        (wanted.has_min_ranks() ? wanted.min_ranks() : wanted.ranks())) {
      placement.notice = absl::StrCat(
          "the job asks for ", wanted.ranks(), " ranks and this machine has ",
          demand.Describe(demand.slots()), ", so it runs on ",
          Counted(ranks, "rank"), ", with the same batches");
    }
    placement.among_several_workers = !alone_;
    job.Start(placement);
    result_.started.push_back(&job);
  }

  int CountUseful(const JobMachine& holder, const Demand& demand) const {
    return static_cast<int>(std::ranges::count_if(
        holder.record().gang().members(), [&](const v1::Gang::Member& member) {
          const auto worker = usable_.find(member.worker());
          return worker != usable_.end() &&
                 demand.Accepts(*worker->second, member.slot());
        }));
  }

  // Preempts nobody unless that is enough.
  bool MakeRoom(JobMachine& job, const Demand& demand, int missing,
                std::span<JobMachine* const> later) {
    std::vector<JobMachine*> candidates;
    for (JobMachine* other : later | std::views::reverse) {
      if (other->record().has_gang() && !claimed_.contains(other))
        candidates.push_back(other);
    }
    std::ranges::stable_partition(candidates, &JobMachine::IsStopping);
    std::vector<JobMachine*> victims;
    for (JobMachine* candidate : candidates) {
      if (missing <= 0) break;
      missing -= CountUseful(*candidate, demand);
      victims.push_back(candidate);
    }
    if (missing > 0) return false;

    std::vector<std::string> ids;
    for (JobMachine* victim : victims | std::views::reverse) {
      if (const int useful = CountUseful(*victim, demand);
          missing + useful <= 0) {
        missing += useful;
        continue;
      }
      claimed_.insert(victim);
      victim->Displace("preempted",
                       absl::StrCat("making way for ", job.id(),
                                    ", which is ahead in the queue"));
      if (ids.size() < 3) ids.push_back(victim->id());
    }
    demand.Reserve(demand.least(), cluster_);
    job.Wait(absl::StrJoin(ids, ", ") + " to save and make way");
    return true;
  }

  void Grow(JobMachine& job) {
    const v1::Gang& gang = job.record().gang();
    const v1::Resources& wanted = job.status().job().resources();
    if (!job.HasStepped() || (job.IsStopping() && !gang.growing()) ||
        !(wanted.has_min_ranks() || wanted.has_max_ranks()))
      return;
    const Demand demand(job.record(), cluster_, alone_, pool_);
    const int more = std::min(demand.most() - gang.members_size(),
                              demand.CountFree(cluster_));
    if (more <= 0) return;
    demand.Reserve(more, cluster_);
    const int64_t start_ms = gang.first_step_ms() - gang.started_ms();
    const int64_t ripe_ms =
        gang.started_ms() +
        std::max(kLeastMsBeforeGrowth, kStartsBeforeGrowth * start_ms);
    if (ripe_ms > now_ms_) {
      WakeAt(ripe_ms);
    } else {
      job.Grow(gang.members_size() + more);
    }
  }

  std::span<JobMachine* const> jobs_;
  std::vector<WorkerRoom> cluster_;
  bool alone_;
  const NodePool* pool_;
  int64_t now_ms_;

  std::map<std::string, const v1::WorkerIdentity*> usable_;
  // The ids of those whose workers are in service.
  std::set<std::string> allocations_;
  // By the resources that were asked for.
  std::map<std::string, std::string> reasons_;
  // Gangs whose slots are promised.
  std::set<const JobMachine*> claimed_;
  Scheduled result_;
};

}  // namespace

Scheduled ScheduleJobs(std::span<JobMachine* const> jobs,
                       std::vector<WorkerRoom> cluster, bool alone,
                       const NodePool* pool, int64_t now_ms) {
  return Pass(jobs, std::move(cluster), alone, pool, now_ms).Run();
}

}  // namespace vla

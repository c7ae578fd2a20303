#include "server/core/placement.h"

#include <algorithm>
#include <limits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/job/job_state.h"
#include "common/job/schedule.h"
#include "common/job/suites.h"

namespace vla {
namespace {

template <typename Room>
bool HasGpus(const Room& room) {
  return !room.worker->slots(0).gpu_uuid().empty();
}

int MostUsefulRanks(const v1::Job& job) {
  // A rank with no micro-batch would only wait.
  return job.has_command() ? std::numeric_limits<int>::max()
                           : MicroBatches(job.train());
}

}  // namespace

Demand::Demand(const v1::JobRecord& job, std::span<const WorkerRoom> cluster,
               bool alone, const NodePool* pool)
    : wanted_(job.status().job().resources()),
      avoided_(job.avoided_worker()),
      command_owner_(job.status().job().has_command() ? &job.status().owner()
                                                      : nullptr),
      cuda_(wanted_.device() == v1::Resources::CUDA ||
            wanted_.has_min_gpu_memory_gb() ||
            (wanted_.device() == v1::Resources::AUTO &&
             FindsGpus(cluster, pool))),
      one_machine_(alone && cluster.size() == 1 &&
                   cluster[0].worker->address().empty() &&
                   !job.saw_several_workers()),
      least_(wanted_.has_min_ranks() ? wanted_.min_ranks() : wanted_.ranks()),
      most_(std::max(least_,
                     std::min(std::max(wanted_.ranks(), wanted_.max_ranks()),
                              MostUsefulRanks(job.status().job())))) {
  int outside_pool = 0;
  for (const WorkerRoom& room : cluster) {
    for (int slot = 0; slot < room.worker->slots_size(); ++slot) {
      if (!Accepts(*room.worker, slot)) continue;
      ++slots_;
      outside_pool += room.worker->allocation().empty() ? 1 : 0;
    }
  }
  pool_serves_ =
      pool != nullptr && Accepts(pool->node, 0) &&
      outside_pool + pool->max_nodes * pool->node.slots_size() >= least_;
  // A user's trainer would learn something else on fewer ranks.
  if (one_machine_ && slots_ > 0 && command_owner_ == nullptr)
    least_ = std::min(least_, slots_);
}

bool Demand::FindsGpus(std::span<const WorkerRoom> cluster,
                       const NodePool* pool) const {
  const auto offers = [&](const WorkerRoom& room) {
    return HasGpus(room) && Qualifies(*room.worker);
  };
  return std::ranges::any_of(cluster, offers) ||
         (pool != nullptr && offers({&pool->node}));
}

bool Demand::Qualifies(const v1::WorkerIdentity& worker) const {
  if (command_owner_ != nullptr && !RunsCommandsOf(worker, *command_owner_))
    return false;
  return std::ranges::all_of(wanted_.labels(), [&](const std::string& label) {
    return std::ranges::any_of(worker.labels(), [&](const std::string& own) {
      return absl::EqualsIgnoreCase(own, label);
    });
  });
}

bool Demand::Accepts(const v1::WorkerIdentity& worker, int slot) const {
  const v1::Slot& offered = worker.slots(slot);
  return worker.name() != avoided_ && Qualifies(worker) &&
         (!cuda_ || (!offered.gpu_uuid().empty() &&
                     static_cast<double>(offered.gpu_memory_bytes()) >=
                         wanted_.min_gpu_memory_gb() * 1e9));
}

std::string Demand::Describe(int ranks, std::string_view adjective) const {
  std::string text =
      Counted(ranks, absl::StrCat(adjective, cuda_ ? "GPU" : "slot"));
  if (wanted_.has_min_gpu_memory_gb())
    absl::StrAppend(&text, " of ", wanted_.min_gpu_memory_gb(), " GB");
  if (!wanted_.labels().empty())
    absl::StrAppend(&text, " labelled ",
                    absl::StrJoin(wanted_.labels(), " and "));
  if (command_owner_ != nullptr && (*command_owner_ != kOwner || !one_machine_))
    absl::StrAppend(
        &text, " on workers that run its owner's commands (--run-commands)");
  return text;
}

int Demand::CountFree(std::span<const WorkerRoom> cluster) const {
  int count = 0;
  for (const WorkerRoom& room : cluster) {
    for (const int slot : room.free_slots)
      count += Accepts(*room.worker, slot) ? 1 : 0;
  }
  return count;
}

void Demand::Reserve(int count, std::span<WorkerRoom> cluster) const {
  for (WorkerRoom& room : cluster) {
    std::erase_if(room.free_slots, [&](int slot) {
      return Accepts(*room.worker, slot) && count-- > 0;
    });
  }
}

Placement PlaceGang(const Demand& demand, std::span<WorkerRoom> cluster) {
  Placement placement = {
      .members = {},
      .device = demand.cuda() ? v1::Resources::CUDA : v1::Resources::CPU,
      .cores = std::numeric_limits<int>::max()};
  for (int missing = std::min(demand.most(), demand.CountFree(cluster));
       missing > 0;) {
    // The fullest worker that has room for all, or else the emptiest. One whose
    // GPUs would lie idle comes last.
    WorkerRoom& room = *std::ranges::min_element(
        cluster, {}, [&](const WorkerRoom& candidate) {
          const int spare = demand.CountFree({&candidate, 1}) - missing;
          return std::tuple(spare < 0, spare < 0 ? -spare : 0,
                            HasGpus(candidate), spare);
        });
    std::erase_if(room.free_slots, [&](int slot) {
      if (missing == 0 || !demand.Accepts(*room.worker, slot)) return false;
      --missing;
      v1::Gang::Member& member = placement.members.emplace_back();
      member.set_worker(room.worker->name());
      member.set_slot(slot);
      member.set_address(room.worker->address());
      placement.cores =
          std::min(placement.cores, room.worker->slots(slot).cores());
      return true;
    });
  }
  // Ranks have no authentication, so those of one host stay on loopback.
  if (std::ranges::adjacent_find(placement.members, std::not_equal_to(),
                                 &v1::Gang::Member::address) ==
      placement.members.end()) {
    for (v1::Gang::Member& member : placement.members) member.clear_address();
  }
  return placement;
}

bool MayEvaluate(const v1::WorkerIdentity& worker, const v1::JobStatus& job,
                 const std::string& suite) {
  const auto settings = FindSuite(job.job(), suite);
  return !settings.ok() || !(*settings)->has_command() ||
         RunsCommandsOf(worker, job.owner());
}

std::optional<Seat> PlaceEvaluation(const v1::JobRecord& job,
                                    const v1::EvaluationRecord& evaluation,
                                    std::span<const EvaluationHost> hosts) {
  using Slot = EvaluationHost::Slot;
  const bool cuda =
      job.status().job().resources().device() == v1::Resources::CUDA;
  const bool retry = evaluation.failures() > 0;
  const auto is_home = [&](const EvaluationHost& host) {
    return host.worker->name() == job.storage_worker();
  };
  std::vector<const EvaluationHost*> ranked;
  bool home_is_there = false;
  for (const EvaluationHost& host : hosts) {
    if (!MayEvaluate(*host.worker, job.status(),
                     evaluation.evaluation().suite()))
      continue;
    ranked.push_back(&host);
    home_is_there |= is_home(host);
  }
  std::ranges::stable_sort(ranked, {}, [&](const EvaluationHost* host) {
    return std::pair(cuda != HasGpus(*host), !is_home(*host));
  });

  for (const EvaluationHost* host : ranked) {
    const auto slot = std::ranges::find(host->slots, Slot::kFree);
    if (slot == host->slots.end() ||
        (retry && home_is_there && !is_home(*host)))
      continue;
    return Seat{host->worker->name(),
                static_cast<int>(slot - host->slots.begin()),
                cuda && HasGpus(*host), /*shared=*/false};
  }
  for (const EvaluationHost* host : ranked) {
    const int slots = host->worker->slots_size();
    if ((home_is_there && !is_home(*host)) ||
        std::ssize(host->guests) >= std::max(2, slots))
      continue;
    // Two guests of one GPU would both count on the same free memory.
    int slot = 0;
    while (std::ranges::count(host->guests, slot) > 0) ++slot;
    const bool on_gpu = cuda && HasGpus(*host) && !retry && slot < slots;
    slot %= slots;
    if (on_gpu && host->slots[slot] == Slot::kStarting) continue;
    return Seat{host->worker->name(), slot, on_gpu, /*shared=*/true};
  }
  return std::nullopt;
}

}  // namespace vla

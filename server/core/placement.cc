#include "server/core/placement.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla {
namespace {

using Verdict = Placement::Verdict;

template <typename Room>
bool HasGpus(const Room& room) {
  return !room.worker->slots(0).gpu_uuid().empty();
}

// The fullest worker that has room for all `ranks`, or else the emptiest.
auto BestFit(std::vector<const WorkerRoom*>& rooms, int ranks) {
  return std::ranges::min_element(rooms, {}, [&](const WorkerRoom* room) {
    const int spare = static_cast<int>(room->free_slots.size()) - ranks;
    return std::pair(spare < 0, std::abs(spare));
  });
}

}  // namespace

Placement PlaceGang(const v1::Resources& wanted,
                    std::span<const WorkerRoom> cluster) {
  if (cluster.empty()) {
    return {Verdict::kWaitForWorkers, "a worker; `vlactl up` starts one"};
  }
  const bool cuda = wanted.device() == v1::Resources::CUDA ||
                    (wanted.device() == v1::Resources::AUTO &&
                     std::ranges::any_of(cluster, HasGpus<WorkerRoom>));
  std::vector<const WorkerRoom*> rooms;
  int slots = 0;
  int free_slots = 0;
  for (const WorkerRoom& room : cluster) {
    if (cuda && !HasGpus(room)) continue;
    rooms.push_back(&room);
    slots += room.worker->slots_size();
    free_slots += static_cast<int>(room.free_slots.size());
  }

  const bool one_machine = cluster.size() == 1;
  if (one_machine && slots == 0) {
    return {Verdict::kImpossible,
            "resources.device is cuda, but this machine offers no GPU. Set it "
            "to auto or cpu, or check nvidia-smi and build with `./dev build "
            "--cuda`."};
  }
  const int ranks =
      one_machine ? std::min(wanted.ranks(), slots) : wanted.ranks();
  const std::string_view kind = cuda ? "GPU" : "slot";
  if (slots < ranks) {
    return {Verdict::kWaitForWorkers,
            absl::StrCat("more workers: it needs ", Counted(ranks, kind),
                         " and the cluster has ", slots)};
  }
  if (free_slots < ranks) {
    return {Verdict::kWaitForSlots,
            Counted(ranks, absl::StrCat("free ", kind))};
  }

  Placement placement = {
      .verdict = Verdict::kStart,
      .device = cuda ? v1::Resources::CUDA : v1::Resources::CPU,
      .cores = std::numeric_limits<int>::max()};
  if (ranks < wanted.ranks()) {
    placement.explanation = absl::StrCat(
        "the job asks for ", wanted.ranks(), " ranks and this machine has ",
        Counted(slots, kind), ", so it runs on ", Counted(ranks, "rank"),
        ", with the same batches");
  }
  for (int missing = ranks; missing > 0;) {
    const auto best = BestFit(rooms, missing);
    const WorkerRoom& room = **best;
    rooms.erase(best);
    for (const int slot : room.free_slots) {
      if (missing == 0) break;
      --missing;
      v1::Gang::Member& member = placement.members.emplace_back();
      member.set_worker(room.worker->name());
      member.set_slot(slot);
      placement.cores =
          std::min(placement.cores, room.worker->slots(slot).cores());
    }
  }
  return placement;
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
  const bool home_is_there = std::ranges::any_of(hosts, is_home);
  std::vector<const EvaluationHost*> ranked;
  for (const EvaluationHost& host : hosts) ranked.push_back(&host);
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

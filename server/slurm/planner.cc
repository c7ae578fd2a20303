#include "server/slurm/planner.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla {
namespace {

using WorkerState = PoolNeed::Worker::State;

int64_t InMs(double seconds) { return std::llround(seconds * 1000); }

const PoolNeed::Worker* WorkerIn(const v1::Allocation& allocation,
                                 const PoolNeed& need) {
  const auto found = need.workers.find(allocation.id());
  if (found == need.workers.end()) return nullptr;
  // Slurm's ids start again when it is set up anew.
  const bool earlier = found->second.state == WorkerState::kGone &&
                       found->second.gone_ms < allocation.requested_ms();
  return earlier ? nullptr : &found->second;
}

}  // namespace

void AllocationPlanner::Backoff::Fail(int64_t now_ms) {
  // Nodes that were asked for together fail together, and count once.
  if (now_ms < until_ms) return;
  until_ms =
      now_ms + std::min(kFirstPauseMs << std::min(count, 10), kLongestPauseMs);
  ++count;
}

bool AllocationPlanner::Entry::IsHeld() const {
  return listed && !cancelled && allocation.state() != "completing";
}

void AllocationPlanner::OnListed(const std::vector<v1::Allocation>& listed) {
  for (Entry& entry : entries_) entry.listed = false;
  for (const v1::Allocation& allocation : listed) {
    const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.allocation.id() == allocation.id();
    });
    Entry& entry = known == entries_.end() ? entries_.emplace_back() : *known;
    entry.allocation = allocation;
    entry.listed = true;
  }
}

void AllocationPlanner::OnSubmitted(const v1::Allocation& allocation) {
  entries_.push_back({.allocation = allocation, .submitted_here = true});
  refusals_ = {};
}

void AllocationPlanner::OnCancelled(const std::string& id) {
  for (Entry& entry : entries_) entry.cancelled |= entry.allocation.id() == id;
}

AllocationPlanner::Plan AllocationPlanner::Decide(const PoolNeed& need,
                                                  int64_t now_ms) {
  Plan plan;
  int coming = 0;
  for (Entry& entry : entries_) {
    const PoolNeed::Worker* worker = WorkerIn(entry.allocation, need);
    if (worker == nullptr) {
      coming += AwaitWorker(entry, now_ms, plan) ? 1 : 0;
    } else if (entry.IsHeld()) {
      Supervise(entry, *worker, now_ms, plan);
      // As all are for a moment, after the coordinator has restarted.
      coming += worker->state == WorkerState::kAway && !worker->busy ? 1 : 0;
    }
  }
  std::erase_if(entries_, [](const Entry& entry) { return !entry.listed; });
  if (close_by_ms_) return plan;

  Withdraw(coming - need.more_nodes, now_ms, plan);
  plan.ask = CountToAsk(need.more_nodes - coming, coming, now_ms);
  for (Backoff* backoff : {&refusals_, &bad_starts_}) {
    if (need.more_nodes == 0 && backoff->until_ms <= now_ms) *backoff = {};
  }
  return plan;
}

void AllocationPlanner::Fail(Entry& entry, std::string what, int64_t now_ms,
                             Plan& plan) {
  if (std::exchange(entry.failed, true)) return;
  bad_starts_.Fail(now_ms);
  plan.failure = {entry.allocation.id(), std::move(what)};
}

bool AllocationPlanner::AwaitWorker(Entry& entry, int64_t now_ms, Plan& plan) {
  if (entry.cancelled) return false;
  if (!entry.IsHeld()) {
    if (entry.submitted_here && !entry.had_worker)
      Fail(entry, "ended before it connected", now_ms, plan);
    return false;
  }
  if (entry.allocation.state() != "running") {
    entry.running_since_ms.reset();
  } else if (!entry.running_since_ms) {
    entry.running_since_ms = now_ms;
  }
  if (now_ms - entry.running_since_ms.value_or(now_ms) >=
      InMs(pool_.connect_seconds())) {
    Fail(entry, "did not connect in " + FormatSeconds(pool_.connect_seconds()),
         now_ms, plan);
  }
  if (!entry.failed && !entry.had_worker && !close_by_ms_) return true;
  plan.cancel.push_back(entry.allocation.id());
  return false;
}

void AllocationPlanner::Supervise(Entry& entry, const PoolNeed::Worker& worker,
                                  int64_t now_ms, Plan& plan) {
  if (!std::exchange(entry.had_worker, true) && entry.submitted_here) {
    if (worker.shortfall.empty()) {
      bad_starts_ = {};
    } else {
      Fail(entry, worker.shortfall, now_ms, plan);
    }
  }
  if (worker.state == WorkerState::kGone ||
      (worker.state == WorkerState::kLeaving && !worker.busy) ||
      (close_by_ms_ && *close_by_ms_ <= now_ms)) {
    plan.cancel.push_back(entry.allocation.id());
  } else if (worker.state != WorkerState::kLeaving) {
    if (std::string how = ReasonToRetire(entry, worker, now_ms); !how.empty())
      plan.retire.push_back({worker.name, std::move(how)});
  }
}

std::string AllocationPlanner::ReasonToRetire(Entry& entry,
                                              const PoolNeed::Worker& worker,
                                              int64_t now_ms) const {
  // Preemption with a grace time moves the end, and signals no batch script.
  if (const int64_t ends_ms = entry.allocation.ends_ms();
      ends_ms != 0 && ends_ms - now_ms <= InMs(pool_.save_seconds()))
    return "near the end of its allocation";
  if (worker.busy || worker.needed) {
    entry.idle_since_ms.reset();
  } else if (!entry.idle_since_ms) {
    entry.idle_since_ms = now_ms;
  }
  const bool idle = entry.idle_since_ms &&
                    now_ms - *entry.idle_since_ms >= InMs(pool_.idle_seconds());
  return close_by_ms_ || entry.failed || idle || (worker.barred && !worker.busy)
             ? "being given back to Slurm"
             : "";
}

void AllocationPlanner::Withdraw(int surplus, int64_t now_ms, Plan& plan) {
  if (surplus <= 0) {
    surplus_since_ms_.reset();
    return;
  }
  if (!surplus_since_ms_) surplus_since_ms_ = now_ms;
  if (now_ms - *surplus_since_ms_ <
      std::min(kLullMs, InMs(pool_.idle_seconds())))
    return;
  for (const Entry& entry : entries_ | std::views::reverse) {
    if (entry.IsHeld() && !entry.had_worker &&
        entry.allocation.state() == "pending" && surplus-- > 0)
      plan.cancel.push_back(entry.allocation.id());
  }
}

int AllocationPlanner::CountToAsk(int missing, int coming,
                                  int64_t now_ms) const {
  if (now_ms < std::max(refusals_.until_ms, bad_starts_.until_ms)) return 0;
  int count =
      std::min(missing, pool_.max_nodes() - static_cast<int>(Held().size()));
  // One node shows as well as many whether the fault is mended.
  if (workers_fail()) count = std::min(count, 1 - coming);
  return std::max(count, 0);
}

std::vector<v1::Allocation> AllocationPlanner::allocations() const {
  std::vector<v1::Allocation> all;
  for (const Entry& entry : entries_) {
    if (!entry.listed) continue;
    all.push_back(entry.allocation);
    if (!entry.cancelled) continue;
    all.back().set_state("completing");
    all.back().clear_reason();
  }
  return all;
}

std::vector<std::string> AllocationPlanner::Held() const {
  std::vector<std::string> ids;
  for (const Entry& entry : entries_) {
    if (entry.IsHeld()) ids.push_back(entry.allocation.id());
  }
  return ids;
}

}  // namespace vla

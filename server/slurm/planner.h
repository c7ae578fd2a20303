#ifndef VLA_SERVER_SLURM_PLANNER_H_
#define VLA_SERVER_SLURM_PLANNER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proto/slurm.pb.h"
#include "server/core/node_pool.h"

namespace vla {

// Decides which allocations to ask for and to give back. Like the core, it has
// no threads, clock or I/O. Its owner repeats:
//
//   ...now and then, OnListed()...
//   Plan plan = planner.Decide(need, now_ms);
//   ...carry it out, and tell the planner how each call went...
class AllocationPlanner {
 public:
  // The pause after a failure. It doubles with each further one.
  static constexpr int64_t kFirstPauseMs = 5'000;
  static constexpr int64_t kLongestPauseMs = 600'000;
  // A request keeps its place in Slurm's queue through a lull this long.
  static constexpr int64_t kLullMs = 10'000;

  struct Plan {
    int ask = 0;
    struct Retirement {
      std::string worker;
      // Follows "worker NAME is".
      std::string how;
    };
    // Workers whose jobs are to save and move.
    std::vector<Retirement> retire = {};
    // Ids. Nothing runs in these.
    std::vector<std::string> cancel = {};
    struct Failure {
      std::string id;
      // Follows "the worker of Slurm job ID".
      std::string what;
    };
    std::optional<Failure> failure = {};
  };

  explicit AllocationPlanner(v1::SlurmPool pool) : pool_(std::move(pool)) {}

  // All of the pool's allocations that Slurm has.
  void OnListed(const std::vector<v1::Allocation>& listed);
  void OnSubmitted(const v1::Allocation& allocation);
  void OnRefused(int64_t now_ms) { refusals_.Fail(now_ms); }
  void OnCancelled(const std::string& id);
  // From now on it asks for nothing, and gives back all that there is: after
  // the jobs have saved, or else at `deadline_ms`.
  void Close(int64_t deadline_ms) { close_by_ms_ = deadline_ms; }

  Plan Decide(const PoolNeed& need, int64_t now_ms);

  // Oldest first.
  std::vector<v1::Allocation> allocations() const;
  // The ids of those that are neither ending nor given back.
  std::vector<std::string> Held() const;
  // Whether the last such failure still counts.
  bool refused() const { return refusals_.count > 0; }
  bool workers_fail() const { return bad_starts_.count > 0; }

 private:
  struct Backoff {
    void Fail(int64_t now_ms);

    int count = 0;
    int64_t until_ms = 0;
  };
  struct Entry {
    bool IsHeld() const;

    v1::Allocation allocation;
    // It was asked for with the present settings.
    bool submitted_here = false;
    bool listed = true;
    bool cancelled = false;
    bool had_worker = false;
    bool failed = false;
    std::optional<int64_t> running_since_ms = {};
    std::optional<int64_t> idle_since_ms = {};
  };

  void Fail(Entry& entry, std::string what, int64_t now_ms, Plan& plan);
  // Returns whether a worker is still to be expected of it.
  bool AwaitWorker(Entry& entry, int64_t now_ms, Plan& plan);
  void Supervise(Entry& entry, const PoolNeed::Worker& worker, int64_t now_ms,
                 Plan& plan);
  // Why the worker must go, or nothing.
  std::string ReasonToRetire(Entry& entry, const PoolNeed::Worker& worker,
                             int64_t now_ms) const;
  void Withdraw(int surplus, int64_t now_ms, Plan& plan);
  int CountToAsk(int missing, int coming, int64_t now_ms) const;

  v1::SlurmPool pool_;
  // Oldest first.
  std::vector<Entry> entries_;
  Backoff refusals_;
  Backoff bad_starts_;
  std::optional<int64_t> surplus_since_ms_;
  std::optional<int64_t> close_by_ms_;
};

}  // namespace vla

#endif  // VLA_SERVER_SLURM_PLANNER_H_

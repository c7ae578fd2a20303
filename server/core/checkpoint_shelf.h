#ifndef VLA_SERVER_CORE_CHECKPOINT_SHELF_H_
#define VLA_SERVER_CORE_CHECKPOINT_SHELF_H_

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/job_ledger.h"

namespace vla {

// The checkpoints that a job has, and when each is given up.
class CheckpointShelf {
 public:
  CheckpointShelf(std::vector<v1::Checkpoint> checkpoints, JobLedger& ledger)
      : checkpoints_(std::move(checkpoints)), ledger_(ledger) {}

  // Oldest first.
  const std::vector<v1::Checkpoint>& all() const { return checkpoints_; }
  // Null if there is none.
  const v1::Checkpoint* Find(int64_t step) const;
  // 0 if it is empty.
  int64_t NewestStep() const {
    return checkpoints_.empty() ? 0 : checkpoints_.back().step();
  }
  // No choice means the best if there is one, or else the latest.
  absl::StatusOr<v1::Checkpoint> Choose(
      const v1::CheckpointChoice& choice) const;

  // REQUIRES: it is newer than all others.
  void Add(v1::Checkpoint checkpoint);
  void DropAfter(int64_t step);

  void Hold(int64_t step) { held_.insert(step); }
  void Release(int64_t step);
  bool IsHeld() const { return !held_.empty(); }
  // Leaves the newest `checkpoint.keep`, the best, the held and `in_use`.
  void ApplyRetention(const std::set<int64_t>& in_use);

 private:
  void Drop(size_t index);

  std::vector<v1::Checkpoint> checkpoints_;
  // Not stored: a hold ends with the call that asked for it.
  std::multiset<int64_t> held_;
  JobLedger& ledger_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_CHECKPOINT_SHELF_H_

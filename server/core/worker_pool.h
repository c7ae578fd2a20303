#ifndef VLA_SERVER_CORE_WORKER_POOL_H_
#define VLA_SERVER_CORE_WORKER_POOL_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/core/journal.h"

namespace vla {

// Which workers there are, and which of them may have work.
class WorkerPool {
 public:
  // How long one may be disconnected before its ranks count as lost. With the
  // time to notice a dead link, that is under ten seconds.
  static constexpr int64_t kTimeoutMs = 5'000;
  // The same after the coordinator has started.
  static constexpr int64_t kReturnTimeoutMs = 10'000;
  // This many failures, each within the window of the last, earn a quarantine.
  static constexpr int kStrikes = 3;
  static constexpr int64_t kStrikeWindowMs = 1'800'000;
  // It doubles each time, up to a day, until the worker has had two good days.
  static constexpr int64_t kQuarantineMs = 600'000;

  struct Worker {
    // It counts towards what the cluster could run.
    bool InService() const {
      return !record.standing().drained() &&
             record.standing().quarantined_until_ms() == 0;
    }
    bool TakesWork() const {
      return InService() && !lost_at_ms && !record.leaving();
    }

    v1::WorkerRecord record;
    // Set while it is disconnected.
    std::optional<int64_t> lost_at_ms = {};
    std::vector<v1::GpuUse> gpus = {};
  };

  WorkerPool(std::vector<v1::WorkerRecord> records, Journal& journal);

  const std::map<std::string, Worker>& present() const { return present_; }
  // Kept for a day, or for as long as they are drained.
  const std::map<std::string, v1::WorkerRecord>& gone() const { return gone_; }
  // Null unless it is present or gone.
  const v1::WorkerRecord* Find(const std::string& name) const;

  // These REQUIRE that Find() has it, or for the last three that it is present.
  v1::WorkerRecord& Edit(const std::string& name);
  // Returns whether that was one too many.
  bool Strike(const std::string& name);
  // Returns for how long.
  int64_t Quarantine(const std::string& name, const std::string& reason);
  void Pardon(const std::string& name);
  void SetGpus(const std::string& name, std::vector<v1::GpuUse> gpus);
  void Disconnect(const std::string& name);
  void Remove(const std::string& name);

  // REQUIRES: no other process is present under its name.
  void Connect(const v1::WorkerIdentity& identity);
  // Ends quarantines, and returns those that have been away too long.
  std::vector<std::string> Tick();

 private:
  std::map<std::string, Worker> present_;
  std::map<std::string, v1::WorkerRecord> gone_;
  Journal& journal_;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_WORKER_POOL_H_

#ifndef VLA_SERVER_CORE_JOURNAL_H_
#define VLA_SERVER_CORE_JOURNAL_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "server/core/effects.h"

namespace vla {

// Shared by the parts of the core: the time, and what they have changed since
// the effects were last taken.
struct Journal {
  int64_t now_ms = 0;
  std::set<std::string> changed_jobs = {};
  std::set<std::string> changed_workers = {};
  std::vector<JobChange> history = {};
  // Failures that may be the fault of the host.
  struct Blame {
    std::string job_id;
    std::string worker;
    std::string cause;
  };
  std::vector<Blame> blames = {};
  // Slots came free, or the queue changed.
  bool reschedule = false;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_JOURNAL_H_

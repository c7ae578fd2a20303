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
  std::set<std::string> changed_jobs;
  std::vector<JobChange> history;
  // Slots came free, or the queue changed.
  bool reschedule = false;
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_JOURNAL_H_

#ifndef VLA_WORKER_AGENT_LOG_SPLITTER_H_
#define VLA_WORKER_AGENT_LOG_SPLITTER_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"

namespace vla {

// Cuts a process's output into printable lines, and keeps a flood of them from
// filling the coordinator's disk.
class LogSplitter {
 public:
  // Longer lines are continued on the next.
  static constexpr size_t kMaxLineBytes = 4000;
  static constexpr double kBurstLines = 5000;
  static constexpr double kLinesPerSecond = 100;
  // So many of the newest wait for their turn, since they tell why it ended.
  static constexpr size_t kWaitingLines = 200;

  // The lines that `bytes` complete. A line counts those that were dropped.
  std::vector<std::string> Add(std::string_view bytes, absl::Time now);
  // What is left when the output has ended.
  std::vector<std::string> Finish(absl::Time now);

 private:
  void EndLine(std::vector<std::string>& lines);
  void Release(std::vector<std::string>& lines);

  std::string line_;
  std::deque<std::string> waiting_;
  double allowance_ = kBurstLines;
  absl::Time last_time_ = absl::InfinitePast();
  int64_t dropped_ = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_LOG_SPLITTER_H_

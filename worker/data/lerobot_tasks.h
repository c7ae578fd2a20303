#ifndef VLA_WORKER_DATA_LEROBOT_TASKS_H_
#define VLA_WORKER_DATA_LEROBOT_TASKS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "worker/data/lerobot_index.h"
#include "worker/data/stored_dataset.h"

namespace vla {

// meta/tasks.jsonl or meta/tasks.parquet.
class TaskTable {
 public:
  explicit TaskTable(const LeRobotLayout& layout);

  const fs::path& path() const { return path_; }
  const std::vector<absl::Status>& damage() const { return damage_; }
  // By task_index, whatever their order in the file.
  const std::map<int64_t, std::string>& texts() const { return texts_; }
  bool Has(const std::string& text) const { return known_.contains(text); }

 private:
  fs::path path_;
  std::vector<absl::Status> damage_;
  std::map<int64_t, std::string> texts_;
  std::set<std::string> known_;
};

// From each row's task_index and the table; or else from a column `task`, or
// the episode list. Warnings go to `findings`.
Instructions FindInstructions(const LeRobotLayout& layout,
                              const LeRobotIndex& index, const TaskTable& table,
                              Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_TASKS_H_

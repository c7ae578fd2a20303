// From `--sweep KEY=A,B,C` to the jobs of a sweep.
#ifndef VLA_CLI_GRID_H_
#define VLA_CLI_GRID_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/files.h"
#include "proto/coordinator.pb.h"

namespace vla {

inline constexpr size_t kMaxSweepJobs = 1000;

struct GridPoint {
  // "train.optimizer.lr=1e-3 train.seed=0", for messages.
  std::string description;
  v1::SubmitJobRequest request;
};

// A checked job for each combination of the values of `sweeps`; the last key
// varies fastest. The jobs have distinct names, and a group; another
// `submission_key` gives another default group. A request's own key stands for
// `submission_key` and the job's settings, however they were spelt or swept.
absl::StatusOr<std::vector<GridPoint>> ReadGrid(
    const fs::path& job_file, const std::vector<std::string>& overrides,
    const std::vector<std::string>& sweeps, const std::string& submission_key);

}  // namespace vla

#endif  // VLA_CLI_GRID_H_

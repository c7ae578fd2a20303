// The weights that a new run starts from. docs/pretrained.md has the rules.
#ifndef VLA_WORKER_TRAIN_PRETRAINED_H_
#define VLA_WORKER_TRAIN_PRETRAINED_H_

#include <string>
#include <vector>

#include "worker/models/model.h"
#include "worker/weights/filling.h"

namespace vla {

struct PretrainedWeights {
  // With no source, it only initialises.
  Filling filling;
  // For people. Both are empty with no source.
  std::vector<std::string> report;
  std::vector<std::string> warnings;
};

// Opens the job's sources and matches them with the model, whose tensors need
// no memory yet. `job` has local paths; `stored_job` is the same with the paths
// as the user knows them. `check_sums` is as for Checkpoint::Open().
absl::StatusOr<PretrainedWeights> FindPretrained(const v1::Job& job,
                                                 const v1::Job& stored_job,
                                                 const Model& model,
                                                 bool check_sums = true);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PRETRAINED_H_

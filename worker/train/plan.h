#ifndef VLA_WORKER_TRAIN_PLAN_H_
#define VLA_WORKER_TRAIN_PLAN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace vla {

// The samples of one forward pass.
struct MicroBatchPlan {
  // Among the training samples.
  std::vector<int64_t> samples;
  // One for each sample's noise.
  std::vector<uint64_t> seeds;
  uint64_t dropout_seed = 0;
};

// Everything about a run that is a function of the job and the step, which
// counts from 1. It holds no state, so there is none to save.
//
// The samples form one endless sequence: a shuffle of them all, then another.
// Each step takes the next `batch_size`, so a batch may span two epochs.
class Plan {
 public:
  // REQUIRES: `job` is resolved, and `training_samples` is positive.
  Plan(const v1::Job& job, int64_t training_samples);

  int64_t total_steps() const { return total_steps_; }
  int64_t warmup_steps() const { return warmup_steps_; }
  int micro_batches() const;

  // Passes over the samples once `step` is done.
  double Epoch(int64_t step) const;
  // What every group's learning rate is multiplied by.
  double RateFactor(int64_t step) const;
  // These two also take step 0, which is before the first.
  bool SavesAfter(int64_t step) const;
  std::vector<std::string> SuitesDueAfter(int64_t step) const;
  // REQUIRES: 0 <= number < micro_batches().
  MicroBatchPlan MicroBatch(int64_t step, int number) const;

 private:
  // The first step that completes that many epochs.
  int64_t StepsIn(double epochs) const;
  // `Settings` has `every_steps` or `every_epochs`.
  template <typename Settings>
  bool EndsInterval(const Settings& settings, int64_t step) const;

  v1::TrainSettings train_;
  v1::CheckpointSettings checkpoint_;
  v1::EvaluationSettings evaluation_;
  int64_t samples_;
  int64_t total_steps_;
  int64_t warmup_steps_;
  int64_t horizon_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PLAN_H_

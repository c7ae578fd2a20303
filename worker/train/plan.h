#ifndef VLA_WORKER_TRAIN_PLAN_H_
#define VLA_WORKER_TRAIN_PLAN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/job/schedule.h"
#include "proto/checkpoint.pb.h"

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
// Each step takes the next `batch_size`, so a batch may span two epochs. In a
// mixture, a data set has its share of each epoch's places, and fills them from
// an endless sequence of its own.
class Plan : public Schedule {
 public:
  // REQUIRES: `job` is resolved, and each data set has training samples.
  Plan(const v1::Job& job, const v1::DataProfile& data);

  int micro_batches() const { return MicroBatches(train_); }

  // How many of each epoch's samples come from that data set.
  int64_t PlacesOf(int dataset) const { return streams_[dataset].places; }

  // These two also take step 0, which is before the first.
  bool SavesAfter(int64_t step) const;
  std::vector<std::string> SuitesDueAfter(int64_t step) const;
  // REQUIRES: 0 <= number < micro_batches().
  MicroBatchPlan MicroBatch(int64_t step, int number) const;

 private:
  struct Stream {
    // Its samples among all, and its places in an epoch.
    int64_t first_sample;
    int64_t samples;
    int64_t first_place;
    int64_t places;
  };

  int64_t SampleAt(int64_t place) const;

  v1::TrainSettings train_;
  v1::CheckpointSettings checkpoint_;
  v1::EvaluationSettings evaluation_;
  int64_t samples_;
  std::vector<Stream> streams_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PLAN_H_

#ifndef VLA_WORKER_TRAIN_LEARNER_H_
#define VLA_WORKER_TRAIN_LEARNER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/models/model.h"
#include "worker/train/device.h"
#include "worker/train/optimizer.h"
#include "worker/train/rank_groups.h"
#include "worker/train/replay.h"
#include "worker/train/training_state.h"

namespace vla {

struct MicroBatch {
  // Prepared, and on the CPU.
  Batch batch;
  uint64_t dropout_seed = 0;
  int64_t samples = 0;
  // From Model::Pose().
  std::vector<Grader> graders = {};
};

// What the ranks agree on at every step. It holds if any of them says so.
struct Requests {
  bool save = false;
  bool stop = false;
  // Its slices of a checkpoint are not yet on disk.
  bool writing = false;
};

// The same on every rank, but for the times.
struct UpdateResult {
  double loss = 0;
  double grad_norm = 0;
  // What NameLosses() gives, and PHASE_seconds.
  std::map<std::string, double> values;
  Requests requests = {};
  // What each rank gave as its `pace`.
  std::vector<double> paces = {};
};

// An update that the device may still be working on.
struct PendingUpdate {
  PhaseClock clock;
  at::Tensor numbers;
};

// Makes one update of a model at a time, together with the other ranks.
class Learner {
 public:
  // Collective. Takes over the model's memory, so fill State() afterwards.
  // `model` outlives the learner. `host` is as for RankGroups.
  static absl::StatusOr<std::unique_ptr<Learner>> Create(
      const v1::TrainSettings& settings, Model& model, const Collective& ranks,
      const std::string& host = "");

  Learner(const v1::TrainSettings& settings, Model& model,
          const TrainedRates& rates, RankGroups groups);
  ~Learner();

  // From now on, passes are recorded and replayed. Their time all counts as
  // backward's, and gradients are reduced after the last. All ranks call this
  // or none. REQUIRES: CheckReplayable().
  void ReplayPasses(std::unique_ptr<WorkRecorder> recorder);
  // Null without that.
  const Replayer* replayer() const { return replayer_.get(); }

  // Collective among the shards, and only between updates. While `body` runs,
  // without gradients and in the job's precision, `part` has all its weights
  // and may run its blocks in any order.
  absl::Status Infer(const nn::Module& part,
                     absl::FunctionRef<absl::Status()> body);
  // Collective. Adds to each batch what Model::Explore() gives, if the model
  // has an explorer. Returns whether it has.
  absl::StatusOr<bool> Explore(std::vector<MicroBatch>& micro_batches);
  // `micro_batches` is this rank's share, which may be empty. Does not wait for
  // the device.
  PendingUpdate Update(const std::vector<MicroBatch>& micro_batches,
                       double rate_factor, Requests requests, double pace = 0);
  UpdateResult Await(const PendingUpdate& update) const;

  const RankGroups& groups() const { return groups_; }
  TrainingState State() const;
  // Those of the last update, clipped. REQUIRES: the ranks are no RankPair.
  TensorSlices Gradients() const {
    return store_->SlicesOf(store_->gradients());
  }

 private:
  at::Tensor OnDevice(const at::Tensor& numbers) const;
  void TakeOverBlocks(int recompute_every);
  // Seeds its dropout, and returns it on the device.
  Batch Begin(const MicroBatch& micro_batch) const;
  // Adds to `sums_`, and returns the batch's own.
  at::Tensor Forward(const Batch& batch) const;
  void Backward(const at::Tensor& pass_sums) const;
  void RunPasses(const std::vector<MicroBatch>& micro_batches,
                 const Collective::Wait& wait_for_counts, PhaseClock& clock);
  void ReplayAll(const std::vector<MicroBatch>& micro_batches,
                 const Collective::Wait& wait_for_counts, PhaseClock& clock);

  const Model& model_;
  RankGroups groups_;
  const Collective& ranks_ = groups_.all;
  bool bf16_;
  bool inferring_ = false;
  // Of the rank that has the most.
  int passes_;
  std::vector<LossTerm> terms_;
  at::Tensor term_weights_;
  // Of the present update: [terms, data sets]. Recordings know their addresses.
  at::Tensor counts_;
  at::Tensor sums_;
  Uploader uploader_{ranks_.device()};
  std::unique_ptr<ParameterStore> store_;
  Optimizer optimizer_;
  std::unique_ptr<Replayer> replayer_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_LEARNER_H_

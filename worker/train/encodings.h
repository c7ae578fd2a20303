// `cache.encodings`: the outputs of frozen encoders, computed once.
#ifndef VLA_WORKER_TRAIN_ENCODINGS_H_
#define VLA_WORKER_TRAIN_ENCODINGS_H_

#include <map>
#include <vector>

#include "common/base/content_cache.h"
#include "worker/models/encoders.h"
#include "worker/train/learner.h"
#include "worker/train/run.h"

namespace vla {

// A layer's bits vary with the size of its batch. So what the cache lacks is
// computed an input at a time, even on a host that has no cache, and a run has
// the same bits whatever the cache holds.
class FrozenEncodings {
 public:
  // Collective. The references outlive this. REQUIRES: the weights are filled.
  FrozenEncodings(const Run& run, const Model& model, Learner& learner);

  // Collective. Adds the outputs to the batches, if the job has any encoder
  // that is frozen and whose inputs repeat. Returns whether it has.
  absl::StatusOr<bool> AddTo(std::vector<MicroBatch>& micro_batches);

 private:
  struct Frozen {
    InputEncoder encoder;
    // Of all that decides an output, but for the input.
    ContentKey key;
  };
  // One input of a step, and every place where its output belongs.
  struct Needed {
    const InputEncoder* encoder = nullptr;
    at::Tensor input;
    std::vector<at::Tensor> outputs;
    bool found = false;
  };
  using Needs = std::map<ContentKey, Needed>;

  Needs AddSlots(std::vector<MicroBatch>& micro_batches) const;
  absl::Status ComputeMisses(const Needs& needs);

  const Run& run_;
  Learner& learner_;
  std::vector<Frozen> frozen_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_ENCODINGS_H_

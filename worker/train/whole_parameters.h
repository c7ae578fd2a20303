#ifndef VLA_WORKER_TRAIN_WHOLE_PARAMETERS_H_
#define VLA_WORKER_TRAIN_WHOLE_PARAMETERS_H_

#include <vector>

#include "worker/collective/collective.h"
#include "worker/train/parameter_store.h"

namespace vla {

// Every rank holds everything. The trained parameters lie end to end, in the
// order in which backward reaches them. In a rank's last pass each bucket of
// their gradients is sent off once it is complete, while backward goes on.
// Where the ranks can form a RankPair, that sums them instead.
class WholeParameters final : public ParameterStore {
 public:
  // Collective. Gives the model new, unfilled memory.
  WholeParameters(const nn::Module& model, const TrainedRates& rates,
                  Collective ranks);

  void BeginUpdate(PhaseClock& clock) override;
  void BeginFromZero() override;
  void BeginPass(bool is_last) override { last_pass_ = is_last; }
  void EndUpdate() override;

 private:
  struct Slot {
    at::Tensor gradient;
    size_t bucket;
    // It holds something of this update.
    bool filled = false;
  };
  struct Bucket {
    at::Tensor gradients;
    int slots = 0;
    // In the last pass.
    int slots_ready = 0;
  };

  void Collect(Slot& slot, const at::Tensor& gradient);
  void SendNextBucket();

  Collective ranks_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  bool last_pass_ = false;
  // One for each bucket sent. They go in order, as all ranks must agree.
  std::vector<Collective::Wait> in_flight_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_WHOLE_PARAMETERS_H_

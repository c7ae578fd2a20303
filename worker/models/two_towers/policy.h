#ifndef VLA_WORKER_MODELS_TWO_TOWERS_POLICY_H_
#define VLA_WORKER_MODELS_TWO_TOWERS_POLICY_H_

#include <cstdint>
#include <vector>

#include "worker/models/replayable.h"
#include "worker/models/two_towers/batch.h"
#include "worker/nn/tower.h"

namespace vla::two_towers {

// A VLM and an action expert that share their attention, as in pi0. The VLM
// reads the prefix. The expert reads any stretches of its own, and then the
// noisy actions; each of those sees itself and all before. A family adds the
// parts and embeds the tokens. Its batches are from MakeBatch().
class Policy : public Model, public Replayable {
 public:
  // The terms are action_loss and then truncated_rate.
  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  Execution execution() const override { return {options_.action_steps}; }

 protected:
  struct Options {
    int action_steps;
    // Of a prediction.
    int euler_steps;
    // The loss is the absolute error of the velocity, not the squared one.
    bool absolute_error = false;
  };
  struct Parts {
    const nn::Tower* vlm = nullptr;
    const FlowHead* head = nullptr;
    const nn::Tower* expert = nullptr;
  };
  struct Stretch {
    // [n, tokens, width].
    at::Tensor tokens;
    // [n, tokens], false for what is absent or padding.
    at::Tensor valid;
  };

  Policy(const Options& options, const v1::DataProfile& data)
      : Model(data), options_(options) {}

  // For the family's constructor, which registers them among its own parts.
  void Connect(const Parts& parts) { parts_ = parts; }
  const Parts& parts() const { return parts_; }

  virtual Stretch EmbedPrefix(const Batch& batch) const = 0;
  // As for nn::Attend(). By default every token sees all the valid ones.
  virtual at::Tensor VisibleInPrefix(const at::Tensor& valid) const;
  // The expert's, before the actions. By default the state, if there is one.
  virtual std::vector<Stretch> EmbedForExpert(const Batch& batch) const;

  // LossSums(). Any `outputs` become the VLM's.
  std::vector<at::Tensor> FlowSums(const Batch& batch,
                                   at::Tensor* outputs) const;
  at::Tensor PredictNormalized(const Batch& batch) const override;

 private:
  struct Context;

  Context Observe(const Batch& batch, at::Tensor* outputs) const;
  // `actions` is [n, horizon, width], and `times` [n].
  at::Tensor Velocities(const Context& context, const at::Tensor& actions,
                        const at::Tensor& times) const;

  Options options_;
  Parts parts_;
};

}  // namespace vla::two_towers

#endif  // VLA_WORKER_MODELS_TWO_TOWERS_POLICY_H_

// GR-1 with action chunks, and AR-VRM, under upstream's tensor names.
#ifndef VLA_WORKER_MODELS_GR1_POLICY_H_
#define VLA_WORKER_MODELS_GR1_POLICY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "worker/models/gr1/frame_head.h"
#include "worker/models/gr1/observer.h"
#include "worker/nn/gpt2.h"

namespace vla::gr1 {

// Each step has the tokens of its observation, and queries for its actions and
// for later pictures. A token attends to the observations' tokens up to its own
// position, and never to a query. So the trunk gets all observations first, and
// then only the queries whose answers are wanted, each at its own position.
class Policy final : public Model, public HasEncoders {
 public:
  // REQUIRES: settled `settings`, and a tokenizer as for a Batcher.
  Policy(Settings settings, Tokenizer tokenizer, const v1::DataProfile& data);

  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  Execution execution() const override;
  std::vector<Illustration> Illustrate(const Batch& batch) const override;
  v1::OptimizerSettings::Group GroupOf(
      const nn::Weight& parameter) const override;
  std::vector<InputEncoder> Encoders() const override {
    return observer_->Encoders();
  }

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
  at::Tensor PredictNormalized(const Batch& batch) const override;

 private:
  struct Answers {
    // [n, steps asked, K, width]. A binary gripper's element is a logit.
    at::Tensor actions;
    // For each camera, [n, steps asked, queries, the trunk's width].
    std::vector<at::Tensor> frames;
  };
  // Of one camera's pairs.
  struct Frames {
    // From the FrameHead.
    at::Tensor predicted;
    // From PreparePictures().
    at::Tensor truth;
  };

  // The actions at `action_steps`, which is [n, any], and the pictures at the
  // first `frame_steps`.
  Answers Ask(const Observer::Observed& observed,
              const at::Tensor& action_steps, int64_t frame_steps) const;
  Answers AskForLosses(const Observer::Observed& observed,
                       const Batch& batch) const;
  // For each camera. Undefined if the batch has no pair at all.
  std::vector<Frames> PredictFrames(const Observer::Observed& observed,
                                    const Answers& answers,
                                    const Batch& batch) const;
  int FrameCameras() const;
  // Sums `values`, [n, T, K, width], over the arm and over any binary gripper.
  void AddActionSums(const at::Tensor& values,
                     std::vector<at::Tensor>& sums) const;

  Settings settings_;
  Batcher batcher_;
  Observer* observer_;
  nn::Embedding* action_query_;
  nn::Embedding* chunk_queries_;
  std::vector<nn::Embedding*> frame_queries_;
  nn::LayerNorm* input_norm_;
  nn::Gpt2* trunk_;
  std::vector<nn::Linear*> action_layers_;
  nn::Linear* arm_;
  // Null without a binary gripper, and without cameras.
  nn::Linear* gripper_ = nullptr;
  FrameHead* frame_head_ = nullptr;
};

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_POLICY_H_

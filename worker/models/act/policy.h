#ifndef VLA_WORKER_MODELS_ACT_POLICY_H_
#define VLA_WORKER_MODELS_ACT_POLICY_H_

#include <string>
#include <vector>

#include "worker/models/act/transformer.h"
#include "worker/models/model.h"
#include "worker/models/replayable.h"
#include "worker/nn/resnet.h"

namespace vla::act {

// The key of a prepared batch's noise for the style, [n, latent_dim].
inline constexpr char kStyleNoise[] = "style_noise";

// ACT (Zhao et al., 2023, arXiv:2304.13705), under LeRobot's tensor names.
//
// An encoder reads a "style" vector, the state and each camera's feature map. A
// decoder turns one learnt query for each future step into an action. In
// training the style is drawn from an encoding of the recorded actions, which a
// KL term keeps near the standard normal; at inference it is zero.
class Policy final : public Model, public Replayable {
 public:
  Policy(const v1::ActSettings& settings, const v1::DataProfile& data);

  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  Execution execution() const override;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
  at::Tensor PredictNormalized(const Batch& batch) const override;

 private:
  struct Gaussian {
    at::Tensor mean;
    at::Tensor log_variance;
  };
  struct VectorInput {
    std::string feature;
    nn::Linear* projection;
  };

  void AddStyleEncoder(const v1::DataProfile& data);
  Gaussian EncodeStyle(const Batch& batch) const;
  at::Tensor NeutralStyle(const Batch& batch) const;
  Sequence Observe(const Batch& batch, const at::Tensor& style) const;
  // Normalised actions.
  at::Tensor Decode(const Batch& batch, const at::Tensor& style) const;

  v1::ActSettings settings_;
  std::vector<std::string> cameras_;
  // A mask rules out the fastest attention, so only such a job gets one.
  bool lacks_cameras_ = false;

  // Null or empty without `use_vae`.
  nn::Embedding* style_query_ = nullptr;
  std::vector<VectorInput> style_inputs_;
  at::Tensor style_positions_;
  Transformer* style_encoder_ = nullptr;
  nn::Linear* style_head_ = nullptr;

  // Null without cameras.
  nn::ResNet* backbone_ = nullptr;
  nn::Conv2d* image_projection_ = nullptr;

  nn::Linear* style_projection_ = nullptr;
  std::vector<VectorInput> inputs_;
  nn::Embedding* input_positions_ = nullptr;
  Transformer* encoder_ = nullptr;
  nn::Embedding* queries_ = nullptr;
  Transformer* decoder_ = nullptr;
  nn::Linear* action_head_ = nullptr;
};

}  // namespace vla::act

#endif  // VLA_WORKER_MODELS_ACT_POLICY_H_

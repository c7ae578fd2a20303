// LingBot-VLA, under upstream's tensor names.
#ifndef VLA_WORKER_MODELS_LINGBOT_POLICY_H_
#define VLA_WORKER_MODELS_LINGBOT_POLICY_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "worker/models/flow_matching.h"
#include "worker/models/lingbot/batcher.h"
#include "worker/models/lingbot/depth_head.h"
#include "worker/nn/dino.h"
#include "worker/nn/tower.h"

namespace vla::lingbot {

// The VLM reads the prefix: the pictures, any depth queries, and the
// instruction. The expert reads the suffix: any tokens of its own encoder, the
// state, and the noisy actions. Each of those three sees itself and all before.
class Policy final : public Model {
 public:
  // REQUIRES: complete settings. `lr` is the job's.
  Policy(Settings settings, qwen::Chat chat, double lr,
         const v1::DataProfile& data);

  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  Execution execution() const override;
  v1::OptimizerSettings::Group GroupOf(
      const nn::Weight& parameter) const override;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
  at::Tensor PredictNormalized(const Batch& batch) const override;

 private:
  // All that does not depend on the noisy actions or the time.
  struct Context {
    // Each sample that many times in a row.
    Context Repeat(int64_t times) const;

    nn::Tower::Memory memory;
    // [n, tokens, expert's width]: the suffix up to the actions.
    at::Tensor observed;
    // Of the whole suffix, as in nn::Tower::Pass.
    at::Tensor positions;
    at::Tensor visible;
  };

  bool IsReachedInVlm(std::string_view name) const;
  bool IsReached(std::string_view name) const;

  int64_t PictureTokens() const;
  int64_t QueryTokens() const;
  // [n, tokens, width], and [n, tokens], false for what is absent or padding.
  at::Tensor EmbedPrefix(const Batch& batch) const;
  at::Tensor ValidInPrefix(const Batch& batch) const;
  at::Tensor VisibleInPrefix(const at::Tensor& valid) const;
  // [n, cameras, expert's width].
  at::Tensor EmbedForExpert(const Batch& batch) const;
  // Any `outputs` become the VLM's.
  Context Observe(const Batch& batch, at::Tensor* outputs = nullptr) const;

  // `actions` is [n, horizon, width], and `times` [n].
  at::Tensor Velocities(const Context& context, const at::Tensor& actions,
                        const at::Tensor& times) const;
  // Each [n].
  at::Tensor ActionErrors(const Batch& batch, const Context& context) const;
  at::Tensor DepthErrors(const Batch& batch, const at::Tensor& outputs) const;

  Settings settings_;
  qwen::Chat chat_;
  double lr_;
  nn::QwenVision* vision_;
  nn::Embedding* embedding_;
  nn::Tower* vlm_;
  // Null without enable_expert_vision.
  nn::Dino* encoder_ = nullptr;
  nn::Linear* encoder_input_ = nullptr;
  nn::Linear* encoder_output_ = nullptr;
  nn::Tower* expert_;
  FlowHead* head_;
  // Only with align_params. The table has a row for each of the teacher's
  // tokens, and its rows are pooled into queries for the VLM.
  at::Tensor depth_table_;
  DepthHead* depth_ = nullptr;
};

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_POLICY_H_

// LingBot-VLA, under upstream's tensor names.
#ifndef VLA_WORKER_MODELS_LINGBOT_POLICY_H_
#define VLA_WORKER_MODELS_LINGBOT_POLICY_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "worker/models/lingbot/batcher.h"
#include "worker/models/lingbot/depth_head.h"
#include "worker/models/two_towers/policy.h"
#include "worker/nn/dino.h"

namespace vla::lingbot {

// The VLM reads the prefix: the pictures, any depth queries, and the
// instruction. The expert reads the suffix: any tokens of its own encoder, the
// state, and the noisy actions. Each of those three sees itself and all before.
class Policy final : public two_towers::Policy {
 public:
  // REQUIRES: complete settings. `lr` is the job's.
  Policy(Settings settings, qwen::Chat chat, double lr,
         const v1::DataProfile& data);

  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  v1::OptimizerSettings::Group GroupOf(
      const nn::Weight& parameter) const override;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
  Stretch EmbedPrefix(const Batch& batch) const override;
  at::Tensor VisibleInPrefix(const at::Tensor& valid) const override;
  std::vector<Stretch> EmbedForExpert(const Batch& batch) const override;

 private:
  bool IsReachedInVlm(std::string_view name) const;
  bool IsReached(std::string_view name) const;

  int64_t PictureTokens() const;
  int64_t QueryTokens() const;
  // [n].
  at::Tensor DepthErrors(const Batch& batch, const at::Tensor& outputs) const;

  Settings settings_;
  qwen::Chat chat_;
  double lr_;
  nn::QwenVision* vision_;
  nn::Embedding* embedding_;
  // Null without enable_expert_vision.
  nn::Dino* encoder_ = nullptr;
  nn::Linear* encoder_input_ = nullptr;
  nn::Linear* encoder_output_ = nullptr;
  // Only with align_params. The table has a row for each of the teacher's
  // tokens, and its rows are pooled into queries for the VLM.
  at::Tensor depth_table_;
  DepthHead* depth_ = nullptr;
};

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_POLICY_H_

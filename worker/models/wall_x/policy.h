// Wall-X: Qwen2.5-VL with an action expert, under upstream's tensor names.
#ifndef VLA_WORKER_MODELS_WALL_X_POLICY_H_
#define VLA_WORKER_MODELS_WALL_X_POLICY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "worker/models/model.h"
#include "worker/models/wall_x/action_head.h"
#include "worker/models/wall_x/batcher.h"
#include "worker/nn/decoder.h"

namespace vla::wall_x {

// A prompt never sees the flow's action tokens. So it passes through the
// decoder once, and they follow as a stretch of their own that reads its keys
// and values, in training as in inference.
class Policy final : public Model {
 public:
  Policy(Config config, Vocabulary vocabulary, const v1::DataProfile& data);

  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  Execution execution() const override;
  v1::OptimizerSettings::Group GroupOf(
      const nn::Weight& parameter) const override;

  const Batcher& batcher() const { return batcher_; }

  // [labels, vocabulary], float: what the model says at each label.
  at::Tensor Logits(const Batch& batch) const;
  // For each robot's sample of a batch for Predict(), the FAST tokens that
  // greedy decoding gives, by their numbers in the action tokenizer.
  std::vector<std::vector<int64_t>> Spell(const Batch& batch) const;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
  at::Tensor PredictNormalized(const Batch& batch) const override;

 private:
  // What the tokens after the robots' prompts continue from.
  struct Context {
    nn::Decoder::Cache cache;
    // [r, 1, length]: false for padding.
    at::Tensor visible;
    // [r, 1, 1].
    at::Tensor next_positions;
  };

  bool HasLabels() const { return !config_.flow() || has_conversations_; }
  bool IsReached(const std::string& name) const;
  at::Tensor OutputTable() const;

  // Its outputs are those at the slots `wanted`. Fills in all of `context` but
  // the cache.
  nn::DecoderPass PromptPass(const Batch& batch, const at::Tensor& wanted,
                             Context& context) const;
  // Runs that pass, and keeps the robots' part of the cache.
  at::Tensor ReadPrompts(const Batch& batch, const at::Tensor& wanted,
                         Context& context) const;
  // `actions` is [r, draws, horizon, width], and `times` [r, draws].
  nn::DecoderPass ActionPass(const Batch& batch, const Context& context,
                             const at::Tensor& actions,
                             const at::Tensor& times) const;
  at::Tensor Velocities(const Batch& batch, const Context& context,
                        const at::Tensor& actions,
                        const at::Tensor& times) const;
  // The prompts' outputs at the labels, and the flow's errors as [n].
  std::pair<at::Tensor, at::Tensor> RunBatch(const Batch& batch) const;
  // Each [r, horizon, width].
  at::Tensor Denoise(const Batch& batch) const;
  at::Tensor DecodeFast(const Batch& batch) const;

  at::Tensor IsFastToken(const at::Tensor& ids) const;
  int64_t MaxNewTokens(const Batch& batch) const;

  Config config_;
  Vocabulary vocabulary_;
  Batcher batcher_;
  bool has_conversations_;
  nn::QwenVision* vision_;
  nn::Decoder* decoder_;
  // Null if the embeddings serve as the output head.
  nn::Linear* output_ = nullptr;
  ActionHead* head_;
};

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_POLICY_H_

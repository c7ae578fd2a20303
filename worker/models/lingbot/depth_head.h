#ifndef VLA_WORKER_MODELS_LINGBOT_DEPTH_HEAD_H_
#define VLA_WORKER_MODELS_LINGBOT_DEPTH_HEAD_H_

#include <cstdint>
#include <vector>

#include "worker/models/lingbot/config.h"
#include "worker/nn/layers.h"

namespace vla::lingbot {

// A learnt table with a row for each of the teacher's tokens. Its rows are
// pooled into queries for the VLM, and are the latents of a Perceiver that
// predicts the teacher's features from the VLM's outputs.
class DepthHead : public nn::Module {
 public:
  // REQUIRES: complete settings with align_params.
  explicit DepthHead(const Settings& settings);

  // [queries, VLM's width].
  at::Tensor Queries() const;
  // The VLM's outputs for each picture and its queries, [n, tokens, its width],
  // to [n, teacher's tokens, teacher's width].
  at::Tensor Forward(const at::Tensor& outputs) const;

 private:
  class Layer;

  int64_t queries_;
  at::Tensor table_;
  nn::Linear* latents_;
  nn::Linear* context_;
  std::vector<Layer*> layers_;
  nn::Linear* output_;
  nn::LayerNorm* norm_;
};

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_DEPTH_HEAD_H_

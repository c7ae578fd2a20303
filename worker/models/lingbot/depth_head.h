#ifndef VLA_WORKER_MODELS_LINGBOT_DEPTH_HEAD_H_
#define VLA_WORKER_MODELS_LINGBOT_DEPTH_HEAD_H_

#include <vector>

#include "worker/models/lingbot/config.h"
#include "worker/nn/perceiver.h"

namespace vla::lingbot {

// A Perceiver that predicts the teacher's features from the VLM's outputs.
class DepthHead : public nn::Module {
 public:
  // REQUIRES: complete settings with align_params.
  explicit DepthHead(const Settings& settings);

  // `table` has the latents, [teacher's tokens, VLM's width], and `outputs` the
  // VLM's for each picture and its queries, [n, tokens, its width]. Returns
  // [n, teacher's tokens, teacher's width].
  at::Tensor Forward(const at::Tensor& table, const at::Tensor& outputs) const;

 private:
  nn::Linear* latents_;
  nn::Linear* context_;
  std::vector<nn::PerceiverLayer*> layers_;
  nn::Linear* output_;
  nn::LayerNorm* norm_;
};

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_DEPTH_HEAD_H_

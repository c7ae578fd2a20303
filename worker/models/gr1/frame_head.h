#ifndef VLA_WORKER_MODELS_GR1_FRAME_HEAD_H_
#define VLA_WORKER_MODELS_GR1_FRAME_HEAD_H_

#include <cstdint>

#include "worker/models/gr1/config.h"
#include "worker/nn/transformer_layer.h"

namespace vla::gr1 {

// Predicts a picture, patch by patch, from the trunk's outputs for its queries.
// "Pictures" here are those of PreparePictures().
class FrameHead : public nn::Module {
 public:
  // `settings` outlive this.
  explicit FrameHead(const Settings& settings);

  // [n, queries, width] to [n, patches, values].
  at::Tensor Forward(const at::Tensor& outputs) const;
  // What Forward() should give for these pictures.
  at::Tensor Targets(const at::Tensor& pictures) const;
  // The pictures that Forward() meant. Where targets are normalised, each patch
  // takes its mean and its deviation from `truth`.
  at::Tensor Restore(const at::Tensor& predicted,
                     const at::Tensor& truth) const;

 private:
  at::Tensor Patches(const at::Tensor& pictures) const;

  const Settings& settings_;
  int64_t side_;
  nn::Linear* input_;
  at::Tensor mask_token_;
  at::Tensor positions_;
  nn::TransformerLayers* layers_;
  nn::LayerNorm* norm_;
  nn::Linear* output_;
};

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_FRAME_HEAD_H_

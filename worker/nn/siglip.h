// SigLIP's two towers, under transformers' tensor names.
#ifndef VLA_WORKER_NN_SIGLIP_H_
#define VLA_WORKER_NN_SIGLIP_H_

#include <cstdint>

#include "worker/nn/transformer_layer.h"

namespace vla::nn {

struct SiglipShape {
  int64_t depth;
  int64_t width;
  int64_t heads;
  int64_t mlp_width;
  double norm_epsilon = 1e-6;
};

class SiglipText : public Module {
 public:
  SiglipText(const SiglipShape& shape, int64_t vocabulary, int64_t context,
             int64_t output_width);

  int64_t vocabulary() const { return tokens_->Values().size(0); }
  int64_t context() const { return positions_->Values().size(0); }

  // `ids` is [n, context]. `visible`, if defined, is too, and is false for the
  // padding. Returns [n, output width], from the last place.
  at::Tensor Forward(const at::Tensor& ids, const at::Tensor& visible) const;

 private:
  Embedding* tokens_;
  Embedding* positions_;
  TransformerLayers* layers_;
  LayerNorm* norm_;
  Linear* head_;
};

// Without the head that pools its tokens.
class SiglipVision : public Module {
 public:
  SiglipVision(const SiglipShape& shape, int64_t patch, int64_t image_size);

  // [n, 3, side, side], from -1 to 1, to the patches by row, [n, tokens,
  // width].
  at::Tensor Forward(const at::Tensor& pictures) const;

 private:
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  Embedding* positions_;
  TransformerLayers* layers_;
  LayerNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_SIGLIP_H_

#ifndef VLA_WORKER_MODELS_FOREACT_TRANSFORMER_H_
#define VLA_WORKER_MODELS_FOREACT_TRANSFORMER_H_

#include <cstdint>
#include <vector>

#include "proto/models/foreact.pb.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vla::foreact {

using TransformerSizes = v1::ForeActSettings::Transformer;

inline int64_t WidthOf(const TransformerSizes& sizes) {
  return int64_t{sizes.num_attention_heads()} * sizes.attention_head_dim();
}

// Sana, under diffusers' tensor names. Its tokens have no positions, and
// nothing marks a source's: only the convolutions over each picture's grid
// place them.
class Transformer : public nn::Module {
 public:
  struct Pass {
    // For each view, [n, pictures, rows, columns, channels]. The first picture
    // is the noisy one, and a second is its source.
    nn::Tensors latents;
    // [views, width], or undefined.
    at::Tensor view_codes;
    // [n], from 0 to 1000.
    at::Tensor times;
    // [n, tokens, text width], and [n, tokens], false for padding.
    at::Tensor text;
    at::Tensor words;
  };

  // REQUIRES: complete sizes.
  Transformer(const TransformerSizes& sizes, int64_t channels,
              int64_t text_width);

  // The noisy pictures' velocities, each [n, rows, columns, channels], float.
  nn::Tensors Forward(const Pass& pass) const;

 private:
  class Layer;
  class Projections;

  nn::Conv2d* input_;
  nn::Linear* time_input_;
  nn::Linear* time_output_;
  nn::Linear* modulator_;
  nn::Linear* text_input_;
  nn::Linear* text_output_;
  nn::RmsNorm* text_norm_;
  std::vector<Layer*> layers_;
  at::Tensor table_;
  nn::Linear* output_;
};

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_TRANSFORMER_H_

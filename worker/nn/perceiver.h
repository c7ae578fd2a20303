#ifndef VLA_WORKER_NN_PERCEIVER_H_
#define VLA_WORKER_NN_PERCEIVER_H_

#include <cstdint>
#include <vector>

#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vla::nn {

// Latents look at a context and at one another, and then pass through an MLP.
// It has flamingo-pytorch's tensor names, but for those of the first two norms.
class PerceiverLayer : public Block {
 public:
  struct Shape {
    int64_t width;
    int64_t heads;
    int64_t head_size;
    int64_t mlp_width;
    const char* context_norm = "norm_media";
    const char* latent_norm = "norm_latents";
    // Of fresh matrices. Default: as PyTorch's.
    Init weights = nullptr;
  };
  explicit PerceiverLayer(const Shape& shape);

  // Each is [n, its tokens, width].
  at::Tensor Forward(const at::Tensor& latents,
                     const at::Tensor& context) const;

 private:
  at::Tensor Attend(const at::Tensor& latents, const at::Tensor& context) const;

  int64_t heads_;
  LayerNorm* context_norm_;
  LayerNorm* latent_norm_;
  Linear* queries_;
  Linear* keys_and_values_;
  Linear* output_;
  LayerNorm* mlp_norm_;
  Linear* mlp_input_;
  Linear* mlp_output_;
};

// Sums up any number of tokens in a few.
class PerceiverResampler : public Module {
 public:
  PerceiverResampler(int64_t depth, int64_t latents,
                     const PerceiverLayer::Shape& shape);

  // [n, tokens, width] to [n, latents, width].
  at::Tensor Forward(const at::Tensor& tokens) const;

 private:
  at::Tensor latents_;
  at::Tensor context_offset_;
  std::vector<PerceiverLayer*> layers_;
  LayerNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_PERCEIVER_H_

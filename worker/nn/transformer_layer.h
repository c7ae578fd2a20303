#ifndef VLA_WORKER_NN_TRANSFORMER_LAYER_H_
#define VLA_WORKER_NN_TRANSFORMER_LAYER_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vla::nn {

// Attention and then an MLP, each behind a layer norm: the layer of ViT, CLIP,
// SigLIP, DINOv2 and GPT-2.
class TransformerLayer : public Block {
 public:
  // Whose tensor names it has.
  enum class Dialect : uint8_t {
    kTimm,
    kClip,
    // Its matrices are [inputs, outputs].
    kGpt2,
    // Of transformers, under "block.". Each branch has a learnt scale.
    kDinov2,
    kSiglip,
  };
  struct Shape {
    Dialect dialect;
    int64_t width;
    int64_t heads;
    Activation activation = Activation::kGelu;
    double norm_epsilon = kNormEpsilon;
    // Of the attention's weights, and of both branches.
    double dropout = 0;
    // If not 0, a condition of this width scales and shifts the tokens between
    // the branches (FiLM).
    int64_t condition_width = 0;
    // Fresh matrices that end a branch are smaller by this.
    double output_factor = 1;
    int64_t mlp_width = 4 * width;
  };

  explicit TransformerLayer(const Shape& shape);

  // `x` is [n, tokens, width], and `condition` [n, its width]. `visible`, if
  // defined, is [n or 1, tokens, keys], and true where a token attends. The
  // keys are the first tokens, and may be fewer than all.
  at::Tensor Forward(const at::Tensor& x, const at::Tensor& visible = {},
                     const at::Tensor& condition = {}) const;

 private:
  struct Affine {
    at::Tensor Apply(const at::Tensor& x) const {
      return matrix->Apply(x, bias);
    }

    Matrix* matrix = nullptr;
    at::Tensor bias;
  };

  Affine AddAffine(const std::string& stem, int64_t inputs, int64_t outputs,
                   double factor = 1);
  void AddSeparateProjections(const std::string& stem,
                              const std::array<const char*, 3>& names);
  // 0 gives the queries, 1 the keys and 2 the values.
  at::Tensor Project(int part, const at::Tensor& x) const;
  at::Tensor Attend(const at::Tensor& x, const at::Tensor& visible) const;
  at::Tensor Mlp(const at::Tensor& x) const;
  at::Tensor EndBranch(const at::Tensor& x, const at::Tensor& scale) const;

  Shape shape_;
  LayerNorm* attention_norm_;
  // One for all three parts, or one for each.
  std::vector<Affine> projections_;
  Affine output_;
  LayerNorm* mlp_norm_;
  Affine mlp_input_;
  Affine mlp_output_;
  at::Tensor attention_scale_;
  at::Tensor mlp_scale_;
  Linear* film_scale_ = nullptr;
  Linear* film_shift_ = nullptr;
};

// Layers named "0", "1" and so on.
class TransformerLayers : public Module {
 public:
  TransformerLayers(int64_t count, const TransformerLayer::Shape& shape);

  at::Tensor Forward(at::Tensor x, const at::Tensor& visible = {},
                     const at::Tensor& condition = {}) const;

 private:
  std::vector<TransformerLayer*> layers_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_TRANSFORMER_LAYER_H_

// Transformers of different widths that share one attention in each layer.
#ifndef VLA_WORKER_NN_TOWER_H_
#define VLA_WORKER_NN_TOWER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/nn/conditioned_norm.h"
#include "worker/nn/self_attention.h"

namespace vla::nn {

// One of them, with the layers and names of Qwen2 or Gemma, and no embeddings.
//
// The first tower's tokens never see the second's. So a joint pass equals a
// pass of the first, and then one of the second that reads its keys and values.
// The two must agree in their layers, heads and rotary base.
class Tower : public Module {
 public:
  struct Shape {
    int64_t layers;
    SelfAttention::Shape attention;
    int64_t mlp_width;
    double norm_epsilon;
    double rotary_base;
    // Of fresh matrices.
    double deviation;
    Activation activation = Activation::kSilu;
    // Each head's queries and keys are normalised.
    bool head_norms = false;
    // No gradient passes through the queries, keys and values.
    bool insulated = false;
    // Of the layers' norms, and of the last one.
    Conditioning conditioning = Conditioning::kNone;
    Conditioning output_conditioning = Conditioning::kNone;
  };
  struct Pass {
    // [n, tokens, width].
    at::Tensor inputs;
    // [n, tokens].
    at::Tensor positions;
    // As for Attend(), over any earlier tower's tokens and then these.
    at::Tensor visible;
    // [n, width], if the norms are conditioned.
    at::Tensor condition = {};
  };
  // For each layer. Gradients flow through it.
  using Memory = std::vector<KeyValues>;

  explicit Tower(const Shape& shape);

  // As the first tower. If there are `outputs`, they become the normed ones.
  // Otherwise the last layer stops at its keys and values.
  Memory Lead(const Pass& pass, at::Tensor* outputs = nullptr) const;
  // Whether what Lead() returns depends on the tensor of that name, which is
  // one of this tower's or of what feeds it.
  bool ShapesMemory(std::string_view name) const;
  // As the second. Returns the normed outputs.
  at::Tensor Follow(const Pass& pass, const Memory& earlier) const;

 private:
  class Layer;

  Rotation RotationAt(const at::Tensor& positions) const;

  Shape shape_;
  std::vector<Layer*> layers_;
  ConditionedNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_TOWER_H_

#include "worker/nn/siglip.h"

#include <cmath>

namespace vla::nn {
namespace {

constexpr double kSiglipDeviation = 0.02;

TransformerLayer::Shape SiglipLayer(const SiglipShape& shape) {
  return {.dialect = TransformerLayer::Dialect::kSiglip,
          .width = shape.width,
          .heads = shape.heads,
          .activation = Activation::kTanhGelu,
          .norm_epsilon = shape.norm_epsilon,
          .mlp_width = shape.mlp_width};
}

}  // namespace

SiglipText::SiglipText(const SiglipShape& shape, int64_t vocabulary,
                       int64_t context, int64_t output_width)
    : tokens_(Add<Embedding>("embeddings.token_embedding", vocabulary,
                             shape.width, Normal(kSiglipDeviation))),
      positions_(Add<Embedding>("embeddings.position_embedding", context,
                                shape.width, Normal(kSiglipDeviation))),
      layers_(Add<TransformerLayers>("encoder.layers", shape.depth,
                                     SiglipLayer(shape))),
      norm_(
          Add<LayerNorm>("final_layer_norm", shape.width, shape.norm_epsilon)),
      head_(Add<Linear>("head", shape.width, output_width)) {}

at::Tensor SiglipText::Forward(const at::Tensor& ids,
                               const at::Tensor& visible) const {
  const at::Tensor outputs =
      layers_->Forward(tokens_->Rows(ids) + positions_->Values(),
                       visible.defined() ? visible.unsqueeze(1) : visible);
  return head_->Forward(norm_->Forward(outputs.select(1, -1)));
}

SiglipVision::SiglipVision(const SiglipShape& shape, int64_t patch,
                           int64_t image_size)
    : patch_weight_(AddParameter(
          "embeddings.patch_embedding.weight", {shape.width, 3, patch, patch},
          XavierUniform(3 * patch * patch, shape.width))),
      patch_bias_(AddParameter("embeddings.patch_embedding.bias", {shape.width},
                               Constant(0))),
      positions_(Add<Embedding>("embeddings.position_embedding",
                                (image_size / patch) * (image_size / patch),
                                shape.width,
                                Normal(1 / std::sqrt(shape.width)))),
      layers_(Add<TransformerLayers>("encoder.layers", shape.depth,
                                     SiglipLayer(shape))),
      norm_(Add<LayerNorm>("post_layernorm", shape.width, shape.norm_epsilon)) {
}

at::Tensor SiglipVision::Forward(const at::Tensor& pictures) const {
  const at::Tensor patches =
      at::conv2d(pictures, patch_weight_, patch_bias_, patch_weight_.size(2));
  return norm_->Forward(layers_->Forward(patches.flatten(2).transpose(1, 2) +
                                         positions_->Values()));
}

}  // namespace vla::nn

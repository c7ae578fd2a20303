#include "worker/nn/vit.h"

#include <optional>
#include <string>

#include "worker/nn/positions.h"

namespace vla::nn {
namespace {

constexpr double kVitEpsilon = 1e-6;

}  // namespace

Vit::Vit(const Shape& shape) : shape_(shape) {
  const auto name = [&](const char* mae, const char* dinov2) {
    return std::string(shape.dinov2 ? dinov2 : mae);
  };
  const int64_t width = shape.width;
  const int64_t side = shape.image_size / shape.patch;
  class_token_ = AddParameter(name("cls_token", "embeddings.cls_token"),
                              {1, 1, width}, Normal(0.02));
  positions_ = AddParameter(name("pos_embed", "embeddings.position_embeddings"),
                            {1, 1 + side * side, width},
                            [side, width](at::Tensor& table, at::Generator&) {
                              table.zero_()[0].slice(0, 1) =
                                  MaeCodes(side, width);
                            });
  const std::string patches =
      name("patch_embed.proj.", "embeddings.patch_embeddings.projection.");
  const int64_t inputs = 3 * shape.patch * shape.patch;
  patch_weight_ =
      AddParameter(patches + "weight", {width, 3, shape.patch, shape.patch},
                   XavierUniform(inputs, width));
  patch_bias_ = AddParameter(patches + "bias", {width}, Constant(0));
  layers_ = Add<TransformerLayers>(
      name("blocks", "encoder.layer"), shape.depth,
      TransformerLayer::Shape{
          .dialect = shape.dinov2 ? TransformerLayer::Dialect::kDinov2
                                  : TransformerLayer::Dialect::kTimm,
          .width = width,
          .heads = shape.heads,
          .norm_epsilon = kVitEpsilon,
          .condition_width = shape.condition_width});
  norm_ = Add<LayerNorm>(name("norm", "layernorm"), width, kVitEpsilon);
}

at::Tensor Vit::Positions(int64_t side) const {
  const int64_t stored = shape_.image_size / shape_.patch;
  if (side == stored) return positions_;
  // GR-1's MAE gives the scale, a little large so that the size rounds well.
  std::optional<double> scale;
  if (!shape_.dinov2)
    scale = (static_cast<double>(side) + 0.1) / static_cast<double>(stored);
  const at::Tensor grid = at::upsample_bicubic2d(
      positions_.slice(1, 1).transpose(1, 2).unflatten(2, {stored, stored}),
      {side, side}, /*align_corners=*/false, scale, scale);
  return at::cat({positions_.slice(1, 0, 1), grid.flatten(2).transpose(1, 2)},
                 1);
}

at::Tensor Vit::Forward(const at::Tensor& pictures,
                        const at::Tensor& condition) const {
  const at::Tensor patches =
      at::conv2d(pictures, patch_weight_, patch_bias_, shape_.patch);
  const at::Tensor tokens =
      at::cat({class_token_.expand({pictures.size(0), -1, -1}),
               patches.flatten(2).transpose(1, 2).to(at::kFloat)},
              1);
  return norm_->Forward(
      layers_->Forward(tokens + Positions(patches.size(2)), {}, condition));
}

}  // namespace vla::nn

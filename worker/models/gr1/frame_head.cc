#include "worker/models/gr1/frame_head.h"

#include "worker/nn/positions.h"

namespace vla::gr1 {
namespace {

at::Tensor MeanOfPatch(const at::Tensor& patches) {
  return patches.mean(2, /*keepdim=*/true);
}

at::Tensor SpreadOfPatch(const at::Tensor& patches) {
  return patches.std(2, /*unbiased=*/true, /*keepdim=*/true) + 1e-6;
}

}  // namespace

FrameHead::FrameHead(const Settings& settings)
    : settings_(settings), side_(settings.rgb_shape() / settings.patch_size()) {
  const int64_t width = settings.embed_dim();
  const int64_t patch = settings.patch_size();
  input_ = Add<nn::Linear>("decoder_embed", width, width);
  mask_token_ = AddParameter("mask_token", {1, 1, 1, width}, nn::Constant(0));
  positions_ =
      AddBuffer("decoder_pos_embed", {1, side_ * side_, width},
                [side = side_, width](at::Tensor& table, at::Generator&) {
                  table.copy_(nn::MaeCodes(side, width));
                });
  layers_ = Add<nn::TransformerLayers>(
      "decoder_blocks", settings.decoder_depth(),
      nn::TransformerLayer::Shape{nn::TransformerLayer::Dialect::kTimm, width,
                                  settings.decoder_heads()});
  norm_ = Add<nn::LayerNorm>("decoder_norm", width);
  output_ = Add<nn::Linear>("decoder_pred", width, 3 * patch * patch);
}

at::Tensor FrameHead::Forward(const at::Tensor& outputs) const {
  const at::Tensor tokens =
      at::cat({input_->Forward(outputs).to(at::kFloat),
               (mask_token_[0] + positions_).expand({outputs.size(0), -1, -1})},
              1);
  return output_
      ->Forward(
          norm_->Forward(layers_->Forward(tokens).slice(1, outputs.size(1))))
      .to(at::kFloat);
}

at::Tensor FrameHead::Patches(const at::Tensor& pictures) const {
  const int64_t patch = settings_.patch_size();
  return pictures.unflatten(3, {side_, patch})
      .unflatten(2, {side_, patch})
      .permute({0, 2, 4, 3, 5, 1})
      .flatten(3)
      .flatten(1, 2);
}

at::Tensor FrameHead::Targets(const at::Tensor& pictures) const {
  at::Tensor patches = Patches(pictures);
  if (settings_.without_norm_pixel_loss()) return patches;
  return (patches - MeanOfPatch(patches)) / SpreadOfPatch(patches);
}

at::Tensor FrameHead::Restore(const at::Tensor& predicted,
                              const at::Tensor& truth) const {
  const int64_t patch = settings_.patch_size();
  at::Tensor patches = predicted;
  if (!settings_.without_norm_pixel_loss()) {
    const at::Tensor real = Patches(truth);
    patches = predicted * SpreadOfPatch(real) + MeanOfPatch(real);
  }
  return patches.unflatten(2, {patch, patch, 3})
      .unflatten(1, {side_, side_})
      .permute({0, 5, 1, 3, 2, 4})
      .reshape(truth.sizes());
}

}  // namespace vla::gr1

#include "worker/nn/dino.h"

#include <numbers>

#include "absl/strings/str_cat.h"
#include "worker/kernels/operations.h"
#include "worker/nn/block.h"
#include "worker/nn/rotary.h"

namespace vla::nn {
namespace {

constexpr double kPeriodBase = 100;
constexpr double kFreshBranchScale = 1e-5;

void FillPeriods(at::Tensor& periods, at::Generator& /*generator*/) {
  periods.copy_(
      RotaryFrequencies(periods.numel(), kPeriodBase, at::kCPU).reciprocal());
}

// The keys, which are the middle third, have no bias.
void FillBiasMask(at::Tensor& mask, at::Generator& /*generator*/) {
  mask.fill_(1).view({3, -1})[1].zero_();
}

}  // namespace

class Dino::Layer : public Block {
 public:
  explicit Layer(const Shape& shape)
      : heads_(shape.heads),
        attention_norm_(Add<LayerNorm>("norm1", shape.width)),
        input_(Add<Matrix>("attn.qkv", Matrix::Kind::kLinear, shape.width,
                           3 * shape.width, Normal(shape.deviation))),
        input_bias_(
            AddParameter("attn.qkv.bias", {3 * shape.width}, Constant(0))),
        bias_mask_(
            AddBuffer("attn.qkv.bias_mask", {3 * shape.width}, FillBiasMask)),
        output_(Add<Linear>("attn.proj", shape.width, shape.width,
                            Normal(shape.deviation), Constant(0))),
        attention_scale_(AddParameter("ls1.gamma", {shape.width},
                                      Constant(kFreshBranchScale))),
        mlp_norm_(Add<LayerNorm>("norm2", shape.width)),
        mlp_input_(Add<Linear>("mlp.fc1", shape.width, shape.mlp_width,
                               Normal(shape.deviation), Constant(0))),
        mlp_output_(Add<Linear>("mlp.fc2", shape.mlp_width, shape.width,
                                Normal(shape.deviation), Constant(0))),
        mlp_scale_(AddParameter("ls2.gamma", {shape.width},
                                Constant(kFreshBranchScale))) {}

  at::Tensor Forward(const at::Tensor& x, const Rotation& rotation) const {
    return Run({x}, [this, rotation](const Tensors& in) -> Tensors {
      const at::Tensor mixed =
          in[0] + attention_scale_ * Attend(in[0], rotation);
      return {mixed + mlp_scale_ *
                          mlp_output_->Forward(at::gelu(
                              mlp_input_->Forward(mlp_norm_->Forward(mixed))))};
    })[0];
  }

 private:
  at::Tensor Attend(const at::Tensor& x, const Rotation& rotation) const {
    const Tensors parts =
        input_->Apply(attention_norm_->Forward(x), input_bias_ * bias_mask_)
            .unflatten(2, {3, heads_, -1})
            .unbind(2);
    return output_->Forward(kernels::Attend(
        rotation.Apply(parts[0]).transpose(1, 2),
        rotation.Apply(parts[1]).transpose(1, 2), parts[2].transpose(1, 2)));
  }

  int64_t heads_;
  LayerNorm* attention_norm_;
  Matrix* input_;
  at::Tensor input_bias_;
  at::Tensor bias_mask_;
  Linear* output_;
  at::Tensor attention_scale_;
  LayerNorm* mlp_norm_;
  Linear* mlp_input_;
  Linear* mlp_output_;
  at::Tensor mlp_scale_;
};

Dino::Dino(const Shape& shape)
    : shape_(shape),
      class_token_(AddParameter("cls_token", {1, 1, shape.width},
                                Normal(shape.deviation))),
      storage_tokens_(AddParameter("storage_tokens",
                                   {1, shape.storage_tokens, shape.width},
                                   Normal(shape.deviation))),
      patch_weight_(AddParameter("patch_embed.proj.weight",
                                 {shape.width, 3, shape.patch, shape.patch},
                                 Normal(shape.deviation))),
      patch_bias_(
          AddParameter("patch_embed.proj.bias", {shape.width}, Constant(0))),
      periods_(AddBuffer("rope_embed.periods", {shape.width / shape.heads / 4},
                         FillPeriods)) {
  // Only pretraining uses it, but its files have it.
  AddBuffer("mask_token", {1, shape.width}, Constant(0));
  for (int64_t i = 0; i < shape.depth; ++i)
    layers_.push_back(Add<Layer>(absl::StrCat("blocks.", i), shape));
  norm_ = Add<LayerNorm>("norm", shape.width);
}

at::Tensor Dino::Angles(int64_t rows, int64_t columns) const {
  // By a patch's centre, between -1 and 1.
  const auto along = [&](int64_t count) {
    const at::Tensor centres =
        (2 * at::arange(count, periods_.options()) + 1) / count - 1;
    return 2 * std::numbers::pi * centres.unsqueeze(1) / periods_;
  };
  const at::Tensor patches =
      at::cat({along(rows).unsqueeze(1).expand({-1, columns, -1}),
               along(columns).expand({rows, -1, -1})},
              2)
          .flatten(0, 1);
  // The tokens before the patches do not turn.
  return at::constant_pad_nd(patches, {0, 0, 1 + shape_.storage_tokens, 0});
}

at::Tensor Dino::Forward(const at::Tensor& pictures) const {
  const at::Tensor patches =
      at::conv2d(pictures, patch_weight_, patch_bias_, shape_.patch);
  const Rotation rotation(Angles(patches.size(2), patches.size(3)));
  const int64_t count = pictures.size(0);
  at::Tensor x = at::cat({class_token_.expand({count, -1, -1}),
                          storage_tokens_.expand({count, -1, -1}),
                          patches.flatten(2).transpose(1, 2).to(at::kFloat)},
                         1);
  for (const Layer* layer : layers_) x = layer->Forward(x, rotation);
  return norm_->Forward(x.select(1, 0));
}

}  // namespace vla::nn

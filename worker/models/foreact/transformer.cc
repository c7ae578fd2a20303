#include "worker/models/foreact/transformer.h"

#include <cmath>
#include <string>

#include "worker/kernels/operations.h"
#include "worker/models/foreact/layers.h"
#include "worker/nn/rotary.h"

namespace vla::foreact {
namespace {

constexpr int64_t kTimeFeatures = 256;
constexpr double kOutputEpsilon = 1e-6;

at::Tensor TimeFeatures(const at::Tensor& times) {
  const at::Tensor angles =
      times.unsqueeze(1) *
      nn::RotaryFrequencies(kTimeFeatures / 2, 10000, times.device());
  return at::cat({angles.cos(), angles.sin()}, 1);
}

at::Tensor NormAndModulate(const at::Tensor& x, double epsilon,
                           const at::Tensor& shift, const at::Tensor& scale) {
  return at::addcmul(shift, at::layer_norm(x, x.size(2), {}, {}, epsilon),
                     1 + scale);
}

}  // namespace

// The four projections of an attention.
class Transformer::Projections final : public nn::Module {
 public:
  Projections(int64_t width, int64_t heads, bool biases) : heads_(heads) {
    const nn::Init init = nn::FanInUniform(width);
    for (const char* name : {"to_q", "to_k", "to_v"})
      inputs_.push_back(Add<nn::Linear>(name, width, width, init,
                                        biases ? init : nn::kNoBias));
    output_ = Add<nn::Linear>("to_out.0", width, width);
  }

  at::Tensor AttendToItself(const at::Tensor& x) const {
    return output_->Forward(
        AttendLinearly(Heads(0, x), Heads(1, x), Heads(2, x)));
  }

  at::Tensor AttendToText(const at::Tensor& x, const at::Tensor& text,
                          const at::Tensor& words) const {
    return output_->Forward(kernels::Attend(
        Heads(0, x).transpose(1, 2), Heads(1, text).transpose(1, 2),
        Heads(2, text).transpose(1, 2), {.visible = words.unsqueeze(1)}));
  }

 private:
  at::Tensor Heads(int projection, const at::Tensor& x) const {
    return inputs_[projection]->Forward(x).unflatten(2, {heads_, -1});
  }

  int64_t heads_;
  std::vector<nn::Linear*> inputs_;
  nn::Linear* output_;
};

class Transformer::Layer : public nn::Block {
 public:
  explicit Layer(const TransformerSizes& sizes) : epsilon_(sizes.norm_eps()) {
    const int64_t width = WidthOf(sizes);
    table_ = AddParameter("scale_shift_table", {6, width},
                          nn::Normal(1 / std::sqrt(width)));
    own_ = Add<Projections>("attn1", width, sizes.num_attention_heads(), false);
    cross_ = Add<Projections>("attn2", width, sizes.num_cross_attention_heads(),
                              true);
    mlp_ = Add<GatedConv>(
        "ff", width,
        static_cast<int64_t>(sizes.mlp_ratio() * static_cast<double>(width)));
  }

  // `modulation` is [n, 6, width].
  at::Tensor Forward(const at::Tensor& x, const at::Tensor& modulation,
                     const at::Tensor& text, const at::Tensor& words,
                     const std::vector<Grid>& grids) const {
    return Run({x, modulation, text, words}, [this,
                                              grids](const nn::Tensors& in) {
      // A shift, a scale and a gate, twice. The table is rounded as a matrix
      // is.
      const nn::Tensors by =
          (table_.to(in[1].scalar_type()) + in[1].to(at::kFloat)).split(1, 1);
      at::Tensor y = in[0] + by[2] * own_->AttendToItself(NormAndModulate(
                                         in[0], epsilon_, by[0], by[1]));
      y = y + cross_->AttendToText(y, in[2], in[3]);
      return nn::Tensors{
          y + by[5] * mlp_->Forward(NormAndModulate(y, epsilon_, by[3], by[4]),
                                    grids)};
    })[0];
  }

 private:
  double epsilon_;
  at::Tensor table_;
  Projections* own_;
  Projections* cross_;
  GatedConv* mlp_;
};

Transformer::Transformer(const TransformerSizes& sizes, int64_t channels,
                         int64_t text_width) {
  const int64_t width = WidthOf(sizes);
  const std::string time = "time_embed.emb.timestep_embedder.";
  input_ =
      Add<nn::Conv2d>("patch_embed.proj", nn::Conv2d::Shape{channels, width});
  time_input_ = Add<nn::Linear>(time + "linear_1", kTimeFeatures, width);
  time_output_ = Add<nn::Linear>(time + "linear_2", width, width);
  modulator_ = Add<nn::Linear>("time_embed.linear", width, 6 * width);
  text_input_ =
      Add<nn::Linear>("caption_projection.linear_1", text_width, width);
  text_output_ = Add<nn::Linear>("caption_projection.linear_2", width, width);
  text_norm_ = Add<nn::RmsNorm>("caption_norm", width, nn::kNormEpsilon);
  for (int i = 0; i < sizes.num_layers(); ++i)
    layers_.push_back(
        Add<Layer>(absl::StrCat("transformer_blocks.", i), sizes));
  table_ = AddParameter("scale_shift_table", {2, width},
                        nn::Normal(1 / std::sqrt(width)));
  output_ = Add<nn::Linear>("proj_out", width, channels);
}

nn::Tensors Transformer::Forward(const Pass& pass) const {
  std::vector<Grid> grids;
  nn::Tensors views;
  for (const at::Tensor& latents : pass.latents) {
    grids.push_back({latents.size(1), latents.size(2), latents.size(3)});
    const at::Tensor tokens =
        input_->ForwardPixels(latents.flatten(1, 3)).to(at::kFloat);
    views.push_back(pass.view_codes.defined()
                        ? tokens + pass.view_codes[std::ssize(views)]
                        : tokens);
  }
  const at::Tensor time = time_output_->Forward(
      at::silu(time_input_->Forward(TimeFeatures(pass.times))));
  const at::Tensor modulation =
      modulator_->Forward(at::silu(time)).unflatten(1, {6, -1});
  const at::Tensor text =
      text_norm_->Forward(text_output_->Forward(nn::Activate(
          nn::Activation::kTanhGelu, text_input_->Forward(pass.text))));

  at::Tensor x = at::cat(views, 1);
  for (const Layer* layer : layers_)
    x = layer->Forward(x, modulation, text, pass.words, grids);

  const nn::Tensors by = (table_ + time.unsqueeze(1)).split(1, 1);
  views = SplitByGrid(x, grids);
  for (size_t i = 0; i < views.size(); ++i) {
    const at::Tensor noisy =
        views[i].narrow(1, 0, grids[i].height * grids[i].width);
    views[i] =
        output_->Forward(NormAndModulate(noisy, kOutputEpsilon, by[0], by[1]))
            .unflatten(1, {grids[i].height, grids[i].width})
            .to(at::kFloat);
  }
  return views;
}

}  // namespace vla::foreact

#include "worker/models/foreact/autoencoder.h"

#include "worker/models/foreact/layers.h"

namespace vla::foreact {

// From [n, height, width, channels] to the like.
class PixelBlock : public nn::Block {
 public:
  at::Tensor Forward(const at::Tensor& x) const {
    return Run({x}, [this](const nn::Tensors& in) {
      return nn::Tensors{Compute(in[0])};
    })[0];
  }

 protected:
  nn::RmsNorm* AddNorm(const char* name, int64_t width) {
    return Add<nn::RmsNorm>(name, width, nn::kNormEpsilon,
                            nn::RmsNorm::Form::kWithBias);
  }

 private:
  virtual at::Tensor Compute(const at::Tensor& x) const = 0;
};

namespace {

using ConvShape = nn::Conv2d::Shape;

// The two shortcuts between widths: means of consecutive channels, and repeats.
at::Tensor AverageTo(const at::Tensor& x, int64_t width) {
  return x.to(at::kFloat).unflatten(3, {width, -1}).mean(4);
}

at::Tensor RepeatTo(const at::Tensor& x, int64_t width) {
  return x.unsqueeze(4).expand({-1, -1, -1, -1, width / x.size(3)}).flatten(3);
}

class ResidualBlock final : public PixelBlock {
 public:
  explicit ResidualBlock(int64_t width)
      : first_(Add<nn::Conv2d>("conv1", ConvShape{width, width, 3})),
        second_(Add<nn::Conv2d>("conv2", ConvShape{width, width, 3}, nullptr)),
        norm_(AddNorm("norm", width)) {}

 private:
  at::Tensor Compute(const at::Tensor& x) const override {
    return x + norm_->Forward(
                   second_->ForwardPixels(at::silu(first_->ForwardPixels(x))));
  }

  nn::Conv2d* first_;
  nn::Conv2d* second_;
  nn::RmsNorm* norm_;
};

class AttentionBlock final : public PixelBlock {
 public:
  AttentionBlock(int64_t width, int64_t head_size) : head_size_(head_size) {
    const auto add = [&](const char* name, int64_t inputs) {
      return Add<nn::Linear>(name, inputs, width, nn::FanInUniform(inputs),
                             nn::kNoBias);
    };
    const int64_t all = 3 * width;
    queries_ = add("attn.to_q", width);
    keys_ = add("attn.to_k", width);
    values_ = add("attn.to_v", width);
    blur_ = Add<nn::Conv2d>(
        "attn.to_qkv_multiscale.0.proj_in",
        ConvShape{.inputs = all, .outputs = all, .kernel = 5, .groups = all},
        nullptr);
    regroup_ = Add<nn::Conv2d>(
        "attn.to_qkv_multiscale.0.proj_out",
        ConvShape{.inputs = all, .outputs = all, .groups = all / head_size},
        nullptr);
    output_ = add("attn.to_out", 2 * width);
    attention_norm_ = AddNorm("attn.norm_out", width);
    mlp_ = Add<GatedConv>("conv_out", width, 4 * width);
    mlp_norm_ = AddNorm("conv_out.norm", width);
  }

 private:
  at::Tensor Compute(const at::Tensor& x) const override {
    const at::Tensor near = at::cat(
        {queries_->Forward(x), keys_->Forward(x), values_->Forward(x)}, 3);
    const at::Tensor wide = regroup_->ForwardPixels(blur_->ForwardPixels(near));
    // Heads are cut from all of these in turn, whatever the layers are named.
    const nn::Tensors parts = at::cat({near, wide}, 3)
                                  .flatten(1, 2)
                                  .unflatten(2, {-1, 3, head_size_})
                                  .unbind(3);
    const at::Tensor mixed =
        x.flatten(1, 2) + attention_norm_->Forward(output_->Forward(
                              AttendLinearly(parts[0], parts[1], parts[2])));
    return (mixed + mlp_norm_->Forward(
                        mlp_->Forward(mixed, {{1, x.size(1), x.size(2)}})))
        .reshape(x.sizes());
  }

  int64_t head_size_;
  nn::Linear* queries_;
  nn::Linear* keys_;
  nn::Linear* values_;
  nn::Conv2d* blur_;
  nn::Conv2d* regroup_;
  nn::Linear* output_;
  nn::RmsNorm* attention_norm_;
  GatedConv* mlp_;
  nn::RmsNorm* mlp_norm_;
};

class HalvingBlock final : public PixelBlock {
 public:
  HalvingBlock(int64_t inputs, int64_t outputs)
      : conv_(Add<nn::Conv2d>("conv", ConvShape{inputs, outputs, 3, 2})) {}

 private:
  at::Tensor Compute(const at::Tensor& x) const override {
    const at::Tensor halved = conv_->ForwardPixels(x);
    const at::Tensor folded = x.unflatten(2, {-1, 2})
                                  .unflatten(1, {-1, 2})
                                  .permute({0, 1, 3, 5, 2, 4})
                                  .flatten(3);
    return halved + AverageTo(folded, halved.size(3));
  }

  nn::Conv2d* conv_;
};

class DoublingBlock final : public PixelBlock {
 public:
  DoublingBlock(int64_t inputs, int64_t outputs)
      : conv_(Add<nn::Conv2d>("conv", ConvShape{inputs, outputs, 3})) {}

 private:
  at::Tensor Compute(const at::Tensor& x) const override {
    const at::Tensor doubled =
        conv_->ForwardPixels(x.unsqueeze(2)
                                 .unsqueeze(4)
                                 .expand({-1, -1, 2, -1, 2, -1})
                                 .flatten(3, 4)
                                 .flatten(1, 2));
    return doubled + RepeatTo(x, 4 * doubled.size(3))
                         .unflatten(3, {-1, 2, 2})
                         .permute({0, 1, 4, 2, 5, 3})
                         .reshape(doubled.sizes());
  }

  nn::Conv2d* conv_;
};

// Blocks under their stage's name, numbered in turn.
class Stage final : public nn::Module {
 public:
  explicit Stage(std::vector<PixelBlock*>* all) : all_(all) {}

  template <typename Kind, typename... Sizes>
  void Append(Sizes... sizes) {
    all_->push_back(Add<Kind>(absl::StrCat(count_++), sizes...));
  }

  void AppendLayers(const AutoencoderSizes& sizes, int stage, int width,
                    int layers) {
    for (int i = 0; i < layers; ++i) {
      if (stage < sizes.residual_stages()) {
        Append<ResidualBlock>(width);
      } else {
        Append<AttentionBlock>(width, sizes.attention_head_dim());
      }
    }
  }

 private:
  std::vector<PixelBlock*>* all_;
  int count_ = 0;
};

void RunBlocks(const std::vector<PixelBlock*>& blocks, nn::Tensors& views) {
  for (const PixelBlock* block : blocks) {
    for (at::Tensor& x : views) x = block->Forward(x);
  }
}

}  // namespace

int64_t CompressionOf(const AutoencoderSizes& sizes) {
  return int64_t{1} << (sizes.encoder_block_out_channels_size() - 1);
}

Encoder::Encoder(const AutoencoderSizes& sizes)
    : scale_(sizes.scaling_factor()) {
  const auto& widths = sizes.encoder_block_out_channels();
  const int last = widths.size() - 1;
  input_ = Add<nn::Conv2d>("conv_in", ConvShape{3, widths[0], 3});
  for (int i = 0; i <= last; ++i) {
    auto* stage = Add<Stage>(absl::StrCat("down_blocks.", i), &blocks_);
    stage->AppendLayers(sizes, i, widths[i], sizes.encoder_layers_per_block(i));
    if (i < last) stage->Append<HalvingBlock>(widths[i], widths[i + 1]);
  }
  output_ = Add<nn::Conv2d>(
      "conv_out", ConvShape{widths[last], sizes.latent_channels(), 3});
}

nn::Tensors Encoder::Forward(nn::Tensors pictures) const {
  for (at::Tensor& x : pictures) x = input_->ForwardPixels(x);
  RunBlocks(blocks_, pictures);
  for (at::Tensor& x : pictures) {
    const at::Tensor latents = output_->ForwardPixels(x);
    x = scale_ * (latents + AverageTo(x, latents.size(3)));
  }
  return pictures;
}

Decoder::Decoder(const AutoencoderSizes& sizes)
    : scale_(sizes.scaling_factor()) {
  const auto& widths = sizes.decoder_block_out_channels();
  const int last = widths.size() - 1;
  input_ = Add<nn::Conv2d>("conv_in",
                           ConvShape{sizes.latent_channels(), widths[last], 3});
  for (int i = last; i >= 0; --i) {
    auto* stage = Add<Stage>(absl::StrCat("up_blocks.", i), &blocks_);
    if (i < last) stage->Append<DoublingBlock>(widths[i + 1], widths[i]);
    stage->AppendLayers(sizes, i, widths[i], sizes.decoder_layers_per_block(i));
  }
  norm_ = Add<nn::RmsNorm>("norm_out", widths[0], nn::kNormEpsilon,
                           nn::RmsNorm::Form::kWithBias);
  output_ = Add<nn::Conv2d>("conv_out", ConvShape{widths[0], 3, 3});
}

nn::Tensors Decoder::Forward(nn::Tensors latents) const {
  for (at::Tensor& x : latents) {
    const at::Tensor unscaled = x / scale_;
    const at::Tensor widened = input_->ForwardPixels(unscaled);
    x = widened + RepeatTo(unscaled, widened.size(3));
  }
  RunBlocks(blocks_, latents);
  for (at::Tensor& x : latents)
    x = output_->ForwardPixels(norm_->Forward(x).relu()).to(at::kFloat);
  return latents;
}

}  // namespace vla::foreact

#include "worker/nn/perceiver.h"

#include "absl/strings/str_cat.h"
#include "worker/kernels/operations.h"

namespace vla::nn {

PerceiverLayer::PerceiverLayer(const Shape& shape) : heads_(shape.heads) {
  const auto add = [&](const char* name, int64_t inputs, int64_t outputs) {
    return Add<Linear>(name, inputs, outputs,
                       shape.weights ? shape.weights : FanInUniform(inputs),
                       kNoBias);
  };
  const int64_t width = shape.width;
  const int64_t inner = heads_ * shape.head_size;
  context_norm_ = Add<LayerNorm>(absl::StrCat("0.", shape.context_norm), width);
  latent_norm_ = Add<LayerNorm>(absl::StrCat("0.", shape.latent_norm), width);
  queries_ = add("0.to_q", width, inner);
  keys_and_values_ = add("0.to_kv", width, 2 * inner);
  output_ = add("0.to_out", inner, width);
  mlp_norm_ = Add<LayerNorm>("1.0", width);
  mlp_input_ = add("1.1", width, shape.mlp_width);
  mlp_output_ = add("1.3", shape.mlp_width, width);
}

at::Tensor PerceiverLayer::Forward(const at::Tensor& latents,
                                   const at::Tensor& context) const {
  return Run({latents, context}, [this](const Tensors& in) -> Tensors {
    const at::Tensor mixed = in[0] + Attend(latent_norm_->Forward(in[0]),
                                            context_norm_->Forward(in[1]));
    return {mixed + mlp_output_->Forward(at::gelu(
                        mlp_input_->Forward(mlp_norm_->Forward(mixed))))};
  })[0];
}

at::Tensor PerceiverLayer::Attend(const at::Tensor& latents,
                                  const at::Tensor& context) const {
  const auto by_head = [&](const at::Tensor& x) {
    return x.unflatten(2, {heads_, -1}).transpose(1, 2);
  };
  const Tensors memory =
      keys_and_values_->Forward(at::cat({context, latents}, 1)).chunk(2, 2);
  return output_->Forward(kernels::Attend(by_head(queries_->Forward(latents)),
                                          by_head(memory[0]),
                                          by_head(memory[1])));
}

PerceiverResampler::PerceiverResampler(int64_t depth, int64_t latents,
                                       const PerceiverLayer::Shape& shape)
    : latents_(AddParameter("latents", {latents, shape.width}, Normal(1))),
      context_offset_(
          AddParameter("media_pos_emb", {1, 1, shape.width}, Normal(1))) {
  for (int64_t i = 0; i < depth; ++i)
    layers_.push_back(Add<PerceiverLayer>(absl::StrCat("layers.", i), shape));
  norm_ = Add<LayerNorm>("norm", shape.width);
}

at::Tensor PerceiverResampler::Forward(const at::Tensor& tokens) const {
  const at::Tensor context = tokens + context_offset_;
  at::Tensor latents = latents_.expand({tokens.size(0), -1, -1});
  for (const PerceiverLayer* layer : layers_)
    latents = layer->Forward(latents, context);
  return norm_->Forward(latents);
}

}  // namespace vla::nn

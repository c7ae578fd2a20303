#include "worker/models/lingbot/depth_head.h"

#include "worker/nn/block.h"

namespace vla::lingbot {

class DepthHead::Layer : public nn::Block {
 public:
  Layer(int64_t width, const Settings::Depth& depth, const nn::Init& weights)
      : heads_(depth.num_heads()) {
    const auto add = [&](const char* name, int64_t inputs, int64_t outputs) {
      return Add<nn::Linear>(name, inputs, outputs, weights, nn::kNoBias);
    };
    const int64_t inner = heads_ * depth.dim_head();
    context_norm_ = Add<nn::LayerNorm>("0.norm1", width);
    latent_norm_ = Add<nn::LayerNorm>("0.norm2", width);
    queries_ = add("0.to_q", width, inner);
    keys_and_values_ = add("0.to_kv", width, 2 * inner);
    output_ = add("0.to_out", inner, width);
    mlp_norm_ = Add<nn::LayerNorm>("1.0", width);
    mlp_input_ = add("1.1", width, width * depth.ff_mult());
    mlp_output_ = add("1.3", width * depth.ff_mult(), width);
  }

  at::Tensor Forward(const at::Tensor& latents,
                     const at::Tensor& context) const {
    return Run(
        {latents, context}, [this](const nn::Tensors& in) -> nn::Tensors {
          const at::Tensor mixed =
              in[0] + Attend(latent_norm_->Forward(in[0]),
                             context_norm_->Forward(in[1]));
          return {mixed + mlp_output_->Forward(at::gelu(
                              mlp_input_->Forward(mlp_norm_->Forward(mixed))))};
        })[0];
  }

 private:
  // The latents look at the context, and at one another.
  at::Tensor Attend(const at::Tensor& latents,
                    const at::Tensor& context) const {
    const auto by_head = [&](const at::Tensor& x) {
      return x.unflatten(2, {heads_, -1}).transpose(1, 2);
    };
    const nn::Tensors memory =
        keys_and_values_->Forward(at::cat({context, latents}, 1)).chunk(2, 2);
    return output_->Forward(
        at::scaled_dot_product_attention(by_head(queries_->Forward(latents)),
                                         by_head(memory[0]), by_head(memory[1]))
            .transpose(1, 2)
            .flatten(2));
  }

  int64_t heads_;
  nn::LayerNorm* context_norm_;
  nn::LayerNorm* latent_norm_;
  nn::Linear* queries_;
  nn::Linear* keys_and_values_;
  nn::Linear* output_;
  nn::LayerNorm* mlp_norm_;
  nn::Linear* mlp_input_;
  nn::Linear* mlp_output_;
};

DepthHead::DepthHead(const Settings& settings) {
  const Settings::Depth& depth = settings.align_params();
  const int64_t width = settings.decoder().hidden_size();
  const nn::Init weights = nn::Normal(settings.decoder().initializer_range());
  const std::string head = "depth_align_head.projector.";
  const auto add = [&](const char* name, int64_t outputs) {
    return Add<nn::Linear>(head + name, width, outputs, weights,
                           nn::Constant(0));
  };
  latents_ = add("proj_in1", width);
  context_ = add("proj_in2", width);
  for (int i = 0; i < depth.num_layers(); ++i) {
    layers_.push_back(
        Add<Layer>(absl::StrCat(head, "layers.", i), width, depth, weights));
  }
  output_ = add("proj_out", depth.dim_out());
  norm_ = Add<nn::LayerNorm>(head + "norm_out", depth.dim_out());
}

at::Tensor DepthHead::Forward(const at::Tensor& table,
                              const at::Tensor& outputs) const {
  const at::Tensor context = context_->Forward(outputs).to(at::kFloat);
  at::Tensor latents =
      latents_->Forward(table).to(at::kFloat).expand({outputs.size(0), -1, -1});
  for (const Layer* layer : layers_) latents = layer->Forward(latents, context);
  return norm_->Forward(output_->Forward(latents).to(at::kFloat));
}

}  // namespace vla::lingbot

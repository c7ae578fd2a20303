#include "worker/models/lingbot/depth_head.h"

namespace vla::lingbot {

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
    layers_.push_back(Add<nn::PerceiverLayer>(
        absl::StrCat(head, "layers.", i),
        nn::PerceiverLayer::Shape{width, depth.num_heads(), depth.dim_head(),
                                  width * depth.ff_mult(), "norm1", "norm2",
                                  weights}));
  }
  output_ = add("proj_out", depth.dim_out());
  norm_ = Add<nn::LayerNorm>(head + "norm_out", depth.dim_out());
}

at::Tensor DepthHead::Forward(const at::Tensor& table,
                              const at::Tensor& outputs) const {
  const at::Tensor context = context_->Forward(outputs).to(at::kFloat);
  at::Tensor latents =
      latents_->Forward(table).to(at::kFloat).expand({outputs.size(0), -1, -1});
  for (const nn::PerceiverLayer* layer : layers_)
    latents = layer->Forward(latents, context);
  return norm_->Forward(output_->Forward(latents).to(at::kFloat));
}

}  // namespace vla::lingbot

#include "worker/nn/transformer_layer.h"

#include <array>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"

namespace vla::nn {
namespace {

using Dialect = TransformerLayer::Dialect;

// Those that end in "." or "_" are followed by "weight" and "bias".
struct LayerNames {
  const char* attention_norm;
  const char* projections;
  const char* output;
  const char* mlp_norm;
  const char* mlp_input;
  const char* mlp_output;
};

// In the order of Dialect.
constexpr auto kLayerNames = std::to_array<LayerNames>(
    {{"norm1", "attn.qkv.", "attn.proj.", "norm2", "mlp.fc1.", "mlp.fc2."},
     {"ln_1", "attn.in_proj_", "attn.out_proj.", "ln_2", "mlp.c_fc.",
      "mlp.c_proj."},
     {"ln_1", "attn.c_attn.", "attn.c_proj.", "ln_2", "mlp.c_fc.",
      "mlp.c_proj."},
     {"block.norm1", "block.attention.attention.",
      "block.attention.output.dense.", "block.norm2", "block.mlp.fc1.",
      "block.mlp.fc2."}});

constexpr double kGpt2Deviation = 0.02;

at::Tensor Activate(Activation activation, const at::Tensor& x) {
  if (activation == Activation::kRelu) return at::relu(x);
  if (activation == Activation::kQuickGelu) return x * at::sigmoid(1.702 * x);
  return at::gelu(x, activation == Activation::kGelu ? "none" : "tanh");
}

}  // namespace

TransformerLayer::TransformerLayer(const Shape& shape) : shape_(shape) {
  const LayerNames& names = kLayerNames.at(static_cast<size_t>(shape.dialect));
  const int64_t width = shape.width;
  const bool dino = shape.dialect == Dialect::kDinov2;
  attention_norm_ =
      Add<LayerNorm>(names.attention_norm, width, shape.norm_epsilon);
  if (dino) {
    const std::string stem = names.projections;
    projections_ = {
        AddAffine(stem + "query.", width, width),
        {AddParameter(stem + "key.weight", {width, width}, FanInUniform(width)),
         AddBuffer(stem + "key.bias", {width}, Constant(0))},
        AddAffine(stem + "value.", width, width)};
    attention_scale_ =
        AddParameter("block.layer_scale1.lambda1", {width}, Constant(1));
    mlp_scale_ =
        AddParameter("block.layer_scale2.lambda1", {width}, Constant(1));
  } else {
    projections_ = {AddAffine(names.projections, width, 3 * width)};
  }
  output_ = AddAffine(names.output, width, width, shape.output_factor);
  if (shape.condition_width > 0) {
    film_scale_ = Add<Linear>("scale", shape.condition_width, width);
    film_shift_ = Add<Linear>("shift", shape.condition_width, width);
  }
  mlp_norm_ = Add<LayerNorm>(names.mlp_norm, width, shape.norm_epsilon);
  mlp_input_ = AddAffine(names.mlp_input, width, 4 * width);
  mlp_output_ =
      AddAffine(names.mlp_output, 4 * width, width, shape.output_factor);
}

TransformerLayer::Affine TransformerLayer::AddAffine(const std::string& stem,
                                                     int64_t inputs,
                                                     int64_t outputs,
                                                     double factor) {
  if (shape_.dialect == Dialect::kGpt2) {
    return {AddParameter(stem + "weight", {inputs, outputs},
                         Normal(factor * kGpt2Deviation)),
            AddParameter(stem + "bias", {outputs}, Constant(0))};
  }
  return {AddParameter(stem + "weight", {outputs, inputs},
                       Uniform(factor / std::sqrt(inputs))),
          AddParameter(stem + "bias", {outputs}, FanInUniform(inputs))};
}

at::Tensor TransformerLayer::Apply(const Affine& affine,
                                   const at::Tensor& x) const {
  return at::linear(
      x, shape_.dialect == Dialect::kGpt2 ? affine.weight.t() : affine.weight,
      affine.bias);
}

at::Tensor TransformerLayer::Project(int part, const at::Tensor& x) const {
  Affine own = projections_[projections_.size() == 1 ? 0 : part];
  if (projections_.size() == 1) {
    const int64_t dim = shape_.dialect == Dialect::kGpt2 ? 1 : 0;
    own = {own.weight.narrow(dim, part * shape_.width, shape_.width),
           own.bias.narrow(0, part * shape_.width, shape_.width)};
  }
  // As in MultiheadAttention, softmax would ignore the keys' bias.
  if (part == 1) own.bias.reset();
  return Apply(own, x).unflatten(2, {shape_.heads, -1}).transpose(1, 2);
}

at::Tensor TransformerLayer::Attend(const at::Tensor& x,
                                    const at::Tensor& visible) const {
  at::Tensor keys = x;
  std::optional<at::Tensor> mask;
  if (visible.defined()) {
    keys = x.narrow(1, 0, visible.size(2)).contiguous();
    mask = visible.unsqueeze(1);
  }
  return Apply(output_, at::scaled_dot_product_attention(
                            Project(0, x), Project(1, keys), Project(2, keys),
                            mask, training() ? shape_.dropout : 0)
                            .transpose(1, 2)
                            .flatten(2));
}

at::Tensor TransformerLayer::Mlp(const at::Tensor& x) const {
  return Apply(mlp_output_, Activate(shape_.activation, Apply(mlp_input_, x)));
}

at::Tensor TransformerLayer::EndBranch(const at::Tensor& x,
                                       const at::Tensor& scale) const {
  return at::dropout(scale.defined() ? x * scale : x, shape_.dropout,
                     training());
}

at::Tensor TransformerLayer::Forward(const at::Tensor& x,
                                     const at::Tensor& visible,
                                     const at::Tensor& condition) const {
  return Run({x, condition}, [this, visible](const Tensors& in) -> Tensors {
    at::Tensor mixed =
        in[0] + EndBranch(Attend(attention_norm_->Forward(in[0]), visible),
                          attention_scale_);
    if (film_scale_) {
      const at::Tensor row = in[1].unsqueeze(1);
      mixed = mixed * (1 + film_scale_->Forward(row).to(at::kFloat)) +
              film_shift_->Forward(row);
    }
    return {mixed + EndBranch(Mlp(mlp_norm_->Forward(mixed)), mlp_scale_)};
  })[0];
}

TransformerLayers::TransformerLayers(int64_t count,
                                     const TransformerLayer::Shape& shape) {
  for (int64_t i = 0; i < count; ++i)
    layers_.push_back(Add<TransformerLayer>(absl::StrCat(i), shape));
}

at::Tensor TransformerLayers::Forward(at::Tensor x, const at::Tensor& visible,
                                      const at::Tensor& condition) const {
  for (const TransformerLayer* layer : layers_)
    x = layer->Forward(x, visible, condition);
  return x;
}

}  // namespace vla::nn

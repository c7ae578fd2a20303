#include "worker/nn/transformer_layer.h"

#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "worker/kernels/operations.h"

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
      "block.mlp.fc2."},
     {"layer_norm1", "self_attn.", "self_attn.out_proj.", "layer_norm2",
      "mlp.fc1.", "mlp.fc2."}});

constexpr double kGpt2Deviation = 0.02;

}  // namespace

TransformerLayer::TransformerLayer(const Shape& shape) : shape_(shape) {
  const LayerNames& names = kLayerNames.at(static_cast<size_t>(shape.dialect));
  const int64_t width = shape.width;
  const bool dino = shape.dialect == Dialect::kDinov2;
  attention_norm_ =
      Add<LayerNorm>(names.attention_norm, width, shape.norm_epsilon);
  if (dino) {
    AddSeparateProjections(names.projections, {"query", "key", "value"});
    attention_scale_ =
        AddParameter("block.layer_scale1.lambda1", {width}, Constant(1));
    mlp_scale_ =
        AddParameter("block.layer_scale2.lambda1", {width}, Constant(1));
  } else if (shape.dialect == Dialect::kSiglip) {
    AddSeparateProjections(names.projections, {"q_proj", "k_proj", "v_proj"});
  } else {
    projections_ = {AddAffine(names.projections, width, 3 * width)};
  }
  output_ = AddAffine(names.output, width, width, shape.output_factor);
  if (shape.condition_width > 0) {
    film_scale_ = Add<Linear>("scale", shape.condition_width, width);
    film_shift_ = Add<Linear>("shift", shape.condition_width, width);
  }
  mlp_norm_ = Add<LayerNorm>(names.mlp_norm, width, shape.norm_epsilon);
  mlp_input_ = AddAffine(names.mlp_input, width, shape.mlp_width);
  mlp_output_ =
      AddAffine(names.mlp_output, shape.mlp_width, width, shape.output_factor);
}

TransformerLayer::Affine TransformerLayer::AddAffine(const std::string& stem,
                                                     int64_t inputs,
                                                     int64_t outputs,
                                                     double factor) {
  const bool gpt2 = shape_.dialect == Dialect::kGpt2;
  const size_t dot = stem.rfind('.');
  return {Add<Matrix>(stem.substr(0, dot),
                      gpt2 ? Matrix::Kind::kTransposed : Matrix::Kind::kLinear,
                      inputs, outputs,
                      gpt2 ? Normal(factor * kGpt2Deviation)
                           : Uniform(factor / std::sqrt(inputs)),
                      stem.substr(dot + 1) + "weight"),
          AddParameter(stem + "bias", {outputs},
                       gpt2 ? Constant(0) : FanInUniform(inputs))};
}

void TransformerLayer::AddSeparateProjections(
    const std::string& stem, const std::array<const char*, 3>& names) {
  const int64_t width = shape_.width;
  projections_ = {AddAffine(stem + names[0] + ".", width, width),
                  {Add<Matrix>(stem + names[1], Matrix::Kind::kLinear, width,
                               width, FanInUniform(width)),
                   AddBuffer(stem + names[1] + ".bias", {width}, Constant(0))},
                  AddAffine(stem + names[2] + ".", width, width)};
}

at::Tensor TransformerLayer::Project(int part, const at::Tensor& x) const {
  const bool joint = projections_.size() == 1;
  const Affine& own = projections_[joint ? 0 : part];
  const int64_t first = joint ? part * shape_.width : 0;
  // As in MultiheadAttention, softmax would ignore the keys' bias.
  const at::Tensor bias =
      part == 1 ? at::Tensor() : own.bias.narrow(0, first, shape_.width);
  return own.matrix->Apply(x, bias, first, shape_.width)
      .unflatten(2, {shape_.heads, -1})
      .transpose(1, 2);
}

at::Tensor TransformerLayer::Attend(const at::Tensor& x,
                                    const at::Tensor& visible) const {
  const at::Tensor keys =
      visible.defined() ? x.narrow(1, 0, visible.size(2)).contiguous() : x;
  return output_.Apply(kernels::Attend(
      Project(0, x), Project(1, keys), Project(2, keys),
      {.visible = visible, .dropout = training() ? shape_.dropout : 0}));
}

at::Tensor TransformerLayer::Mlp(const at::Tensor& x) const {
  return mlp_output_.Apply(Activate(shape_.activation, mlp_input_.Apply(x)));
}

at::Tensor TransformerLayer::EndBranch(const at::Tensor& x,
                                       const at::Tensor& scale) const {
  return kernels::Dropout(scale.defined() ? x * scale : x, shape_.dropout,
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

#include "worker/nn/layers.h"

#include <cmath>
#include <utility>

namespace vla::nn {
namespace {

int64_t FanIn(const Conv2d::Shape& shape) {
  return shape.inputs / shape.groups * shape.kernel * shape.kernel;
}

}  // namespace

Init FanInUniform(int64_t inputs) { return Uniform(1 / std::sqrt(inputs)); }

Init XavierUniform(int64_t inputs, int64_t outputs) {
  return Uniform(std::sqrt(6 / static_cast<double>(inputs + outputs)));
}

Linear::Linear(int64_t inputs, int64_t outputs)
    : Linear(inputs, outputs, FanInUniform(inputs), FanInUniform(inputs)) {}

Linear::Linear(int64_t inputs, int64_t outputs, Init weight, Init bias)
    : Matrix(Kind::kLinear, inputs, outputs, std::move(weight)) {
  if (bias) bias_ = AddParameter("bias", {outputs}, std::move(bias));
}

at::Tensor Activate(Activation activation, const at::Tensor& x) {
  if (activation == Activation::kRelu) return at::relu(x);
  if (activation == Activation::kSilu) return at::silu(x);
  if (activation == Activation::kQuickGelu) return x * at::sigmoid(1.702 * x);
  return at::gelu(x, activation == Activation::kGelu ? "none" : "tanh");
}

LayerNorm::LayerNorm(int64_t width, double epsilon)
    : epsilon_(epsilon),
      weight_(AddParameter("weight", {width}, Constant(1))),
      bias_(AddParameter("bias", {width}, Constant(0))) {}

at::Tensor LayerNorm::Forward(const at::Tensor& x) const {
  return at::layer_norm(x, weight_.sizes(), weight_, bias_, epsilon_);
}

RmsNorm::RmsNorm(int64_t width, double epsilon, Form form)
    : epsilon_(epsilon),
      centered_(form == Form::kCentered),
      weight_(AddParameter("weight", {width}, Constant(centered_ ? 0 : 1))) {
  if (form == Form::kWithBias)
    bias_ = AddParameter("bias", {width}, Constant(0));
}

at::Tensor RmsNorm::Forward(const at::Tensor& x) const {
  const at::Tensor normed =
      at::rms_norm(x.to(at::kFloat), weight_.sizes(),
                   centered_ ? 1 + weight_ : weight_, epsilon_);
  return bias_.defined() ? normed + bias_ : normed;
}

GatedMlp::GatedMlp(int64_t width, int64_t inner, const Init& weight,
                   const Init& bias, Activation activation)
    : activation_(activation),
      gate_(Add<Linear>("gate_proj", width, inner, weight, bias)),
      up_(Add<Linear>("up_proj", width, inner, weight, bias)),
      down_(Add<Linear>("down_proj", inner, width, weight, bias)) {}

at::Tensor GatedMlp::Forward(const at::Tensor& x) const {
  const at::Tensor gate = Activate(activation_, gate_->Forward(x));
  return down_->Forward(gate * up_->Forward(x));
}

Embedding::Embedding(int64_t rows, int64_t width, Init init)
    : Matrix(Kind::kEmbedding, rows, width, std::move(init)) {}

Conv2d::Conv2d(const Shape& shape) : Conv2d(shape, nullptr) {
  bias_ = AddParameter("bias", {shape.outputs}, FanInUniform(FanIn(shape)));
}

Conv2d::Conv2d(const Shape& shape, Init weight)
    : shape_(shape),
      weight_(
          AddParameter("weight",
                       {shape.outputs, shape.inputs / shape.groups,
                        shape.kernel, shape.kernel},
                       weight ? std::move(weight) : FanInUniform(FanIn(shape)),
                       at::MemoryFormat::ChannelsLast)) {}

at::Tensor Conv2d::Forward(const at::Tensor& x) const {
  const int64_t padding = shape_.dilation * (shape_.kernel / 2);
  return at::conv2d(x, weight_, bias_, shape_.stride, padding, shape_.dilation,
                    shape_.groups);
}

at::Tensor Conv2d::ForwardPixels(const at::Tensor& x) const {
  if (shape_.kernel * shape_.stride * shape_.groups == 1)
    return at::linear(x, weight_.flatten(1), bias_);
  return Forward(x.contiguous().permute({0, 3, 1, 2})).permute({0, 2, 3, 1});
}

FrozenBatchNorm2d::FrozenBatchNorm2d(int64_t channels)
    : weight_(AddBuffer("weight", {channels}, Constant(1))),
      bias_(AddBuffer("bias", {channels}, Constant(0))),
      mean_(AddBuffer("running_mean", {channels}, Constant(0))),
      variance_(AddBuffer("running_var", {channels}, Constant(1))) {}

at::Tensor FrozenBatchNorm2d::Forward(const at::Tensor& x) const {
  const at::Tensor scale = weight_ * (variance_ + kNormEpsilon).rsqrt();
  const at::Tensor shift = bias_ - mean_ * scale;
  return (x * scale.view({-1, 1, 1})).add_(shift.view({-1, 1, 1}));
}

}  // namespace vla::nn

#include "worker/nn/layers.h"

#include <cmath>
#include <utility>

#include "worker/kernels/operations.h"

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
  const at::Tensor normed = kernels::RmsNorm(
      x.to(at::kFloat), centered_ ? 1 + weight_ : weight_, epsilon_);
  return bias_.defined() ? normed + bias_ : normed;
}

GatedMlp::GatedMlp(int64_t width, int64_t inner, const Init& weight,
                   const Init& bias, Activation activation)
    : activation_(activation),
      gate_(Add<Linear>("gate_proj", width, inner, weight, bias)),
      up_(Add<Linear>("up_proj", width, inner, weight, bias)),
      down_(Add<Linear>("down_proj", inner, width, weight, bias)) {}

at::Tensor GatedMlp::Forward(const at::Tensor& x) const {
  const at::Tensor gate = gate_->Forward(x);
  const at::Tensor up = up_->Forward(x);
  return down_->Forward(activation_ == Activation::kSilu
                            ? kernels::SiluGate(gate, up)
                            : Activate(activation_, gate) * up);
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
  return kernels::Convolve(x, weight_,
                           {.stride = shape_.stride,
                            .dilation = shape_.dilation,
                            .groups = shape_.groups,
                            .shift = bias_});
}

at::Tensor Conv2d::Forward(const at::Tensor& x, const FrozenBatchNorm2d& norm,
                           Activated activated,
                           const at::Tensor& residual) const {
  const at::Tensor scale = norm.Scale();
  return kernels::Convolve(x, weight_,
                           {.stride = shape_.stride,
                            .dilation = shape_.dilation,
                            .groups = shape_.groups,
                            .scale = scale,
                            .shift = norm.Shift(scale),
                            .residual = residual,
                            .relu = activated == Activated::kByRelu});
}

at::Tensor Conv2d::ForwardPixels(const at::Tensor& x) const {
  if (shape_.kernel * shape_.stride * shape_.groups == 1)
    return kernels::Linear(x, weight_.flatten(1), bias_);
  return Forward(x.contiguous().permute({0, 3, 1, 2})).permute({0, 2, 3, 1});
}

FrozenBatchNorm2d::FrozenBatchNorm2d(int64_t channels)
    : weight_(AddBuffer("weight", {channels}, Constant(1))),
      bias_(AddBuffer("bias", {channels}, Constant(0))),
      mean_(AddBuffer("running_mean", {channels}, Constant(0))),
      variance_(AddBuffer("running_var", {channels}, Constant(1))) {}

at::Tensor FrozenBatchNorm2d::Scale() const {
  return weight_ * (variance_ + kNormEpsilon).rsqrt();
}

at::Tensor FrozenBatchNorm2d::Shift(const at::Tensor& scale) const {
  return bias_ - mean_ * scale;
}

}  // namespace vla::nn

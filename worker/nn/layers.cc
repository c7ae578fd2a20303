#include "worker/nn/layers.h"

#include <cmath>
#include <utility>

namespace vla::nn {
namespace {

int64_t FanIn(const Conv2d::Shape& shape) {
  return shape.inputs * shape.kernel * shape.kernel;
}

}  // namespace

Init FanInUniform(int64_t inputs) { return Uniform(1 / std::sqrt(inputs)); }

Init XavierUniform(int64_t inputs, int64_t outputs) {
  return Uniform(std::sqrt(6 / static_cast<double>(inputs + outputs)));
}

Linear::Linear(int64_t inputs, int64_t outputs)
    : Linear(inputs, outputs, FanInUniform(inputs), FanInUniform(inputs)) {}

Linear::Linear(int64_t inputs, int64_t outputs, Init weight, Init bias)
    : weight_(AddParameter("weight", {outputs, inputs}, std::move(weight))) {
  if (bias) bias_ = AddParameter("bias", {outputs}, std::move(bias));
}

at::Tensor Linear::Forward(const at::Tensor& x) const {
  return at::linear(x, weight_, bias_);
}

LayerNorm::LayerNorm(int64_t width, double epsilon)
    : epsilon_(epsilon),
      weight_(AddParameter("weight", {width}, Constant(1))),
      bias_(AddParameter("bias", {width}, Constant(0))) {}

at::Tensor LayerNorm::Forward(const at::Tensor& x) const {
  return at::layer_norm(x, weight_.sizes(), weight_, bias_, epsilon_);
}

RmsNorm::RmsNorm(int64_t width, double epsilon)
    : epsilon_(epsilon),
      weight_(AddParameter("weight", {width}, Constant(1))) {}

at::Tensor RmsNorm::Forward(const at::Tensor& x) const {
  return at::rms_norm(x.to(at::kFloat), weight_.sizes(), weight_, epsilon_);
}

GatedMlp::GatedMlp(int64_t width, int64_t inner, const Init& weight,
                   const Init& bias)
    : gate_(Add<Linear>("gate_proj", width, inner, weight, bias)),
      up_(Add<Linear>("up_proj", width, inner, weight, bias)),
      down_(Add<Linear>("down_proj", inner, width, weight, bias)) {}

at::Tensor GatedMlp::Forward(const at::Tensor& x) const {
  return down_->Forward(at::silu(gate_->Forward(x)) * up_->Forward(x));
}

Embedding::Embedding(int64_t rows, int64_t width, Init init)
    : weight_(AddParameter("weight", {rows, width}, std::move(init))) {}

Conv2d::Conv2d(const Shape& shape) : Conv2d(shape, FanInUniform(FanIn(shape))) {
  bias_ = AddParameter("bias", {shape.outputs}, FanInUniform(FanIn(shape)));
}

Conv2d::Conv2d(const Shape& shape, Init weight)
    : shape_(shape),
      weight_(AddParameter(
          "weight", {shape.outputs, shape.inputs, shape.kernel, shape.kernel},
          std::move(weight), at::MemoryFormat::ChannelsLast)) {}

at::Tensor Conv2d::Forward(const at::Tensor& x) const {
  const int64_t padding = shape_.dilation * (shape_.kernel / 2);
  return at::conv2d(x, weight_, bias_, shape_.stride, padding, shape_.dilation);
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

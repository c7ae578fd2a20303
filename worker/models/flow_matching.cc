#include "worker/models/flow_matching.h"

#include <numbers>
#include <string>
#include <vector>

#include "worker/models/needs.h"
#include "worker/nn/autocast.h"

namespace vla {
namespace {

// [n] to [n, width]: sines and then cosines, with periods from 0.004 to 4.
at::Tensor TimeCodes(const at::Tensor& times, int64_t width) {
  const at::Tensor periods =
      0.004 * at::pow(1000, at::linspace(0, 1, width / 2, times.options()));
  const at::Tensor angles =
      times.unsqueeze(1) * (periods.reciprocal() * (2 * std::numbers::pi));
  return at::cat({angles.sin(), angles.cos()}, 1);
}

}  // namespace

at::Tensor Widen(const at::Tensor& x, int64_t width) {
  return at::constant_pad_nd(x, {0, width - x.size(-1)});
}

at::Tensor HeldActions(const TensorMap& normalized) {
  const at::Tensor& actions = normalized.at(kAction);
  const at::Tensor real = ~normalized.at(PaddingKey(kAction));
  const at::Tensor steps =
      std::get<0>((at::arange(real.size(1)) * real).cummax(1));
  return actions.gather(1, steps.unsqueeze(2).expand_as(actions));
}

FlowDraws DrawFlows(std::span<const uint64_t> seeds, int64_t draws,
                    int64_t horizon, int64_t width,
                    absl::FunctionRef<double(RandomStream&)> draw_time) {
  std::vector<float> times;
  std::vector<float> noise;
  for (const uint64_t seed : seeds) {
    RandomStream random(seed);
    for (int64_t draw = 0; draw < draws; ++draw) {
      times.push_back(static_cast<float>(draw_time(random)));
      for (int64_t entry = 0; entry < horizon * width; ++entry)
        noise.push_back(static_cast<float>(random.Normal()));
    }
  }
  const int64_t count = std::ssize(seeds);
  return {at::tensor(times).view({count, draws}),
          at::tensor(noise).view({count, draws, horizon, width})};
}

FlowHead::FlowHead(const Shape& shape) : shape_(shape) {
  const auto add = [&](const std::string& name, int64_t inputs,
                       int64_t outputs) {
    return Add<nn::Linear>(name, inputs, outputs, nn::Normal(shape.deviation),
                           nn::Constant(0));
  };
  const int64_t width = shape.width;
  const std::string mlp = shape.separate_time ? "time_mlp" : "action_time_mlp";
  if (shape.state_width > 0)
    state_ = add("state_proj", shape.state_width, width);
  action_ = add("action_in_proj", shape.action_width, width);
  mlp_input_ = add(mlp + "_in", shape.separate_time ? width : 2 * width, width);
  mlp_output_ = add(mlp + "_out", width, width);
  velocity_ = add("action_out_proj", width, shape.action_width);
}

at::Tensor FlowHead::EmbedStates(const at::Tensor& states) const {
  const nn::FullPrecision fp32;
  return state_->Forward(states);
}

FlowHead::Embedded FlowHead::Embed(const at::Tensor& actions,
                                   const at::Tensor& times) const {
  const nn::FullPrecision fp32;
  const auto mlp = [&](const at::Tensor& x) {
    return mlp_output_->Forward(at::silu(mlp_input_->Forward(x)));
  };
  const at::Tensor codes =
      TimeCodes(times.to(shape_.time_type), shape_.width).to(at::kFloat);
  const at::Tensor tokens = action_->Forward(actions);
  if (shape_.separate_time) return {tokens, at::silu(mlp(codes))};
  return {mlp(at::cat({tokens, codes.unsqueeze(1).expand_as(tokens)}, 2)),
          codes};
}

at::Tensor FlowHead::Velocities(const at::Tensor& outputs) const {
  const nn::FullPrecision fp32;
  return velocity_->Forward(outputs);
}

at::Tensor FlowHead::Denoise(
    const at::Tensor& noise, int steps,
    absl::FunctionRef<at::Tensor(const at::Tensor&, const at::Tensor&)>
        velocity) const {
  const double stride = 1.0 / steps;
  at::Tensor x = noise;
  at::Tensor times =
      at::ones({noise.size(0)}, noise.options().dtype(shape_.time_type));
  for (int step = 0; step < steps; ++step) {
    x = x - stride * velocity(x, times.to(at::kFloat));
    times = times - stride;
  }
  return x;
}

}  // namespace vla

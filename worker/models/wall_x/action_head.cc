#include "worker/models/wall_x/action_head.h"

#include <cmath>

#include "worker/nn/autocast.h"

namespace vla::wall_x {
namespace {

// [...] to [..., width]: sines and then cosines, at rates from 1 to 1 / 10000.
at::Tensor TimeCodes(const at::Tensor& times, int64_t width) {
  const int64_t rates = width / 2;
  const at::Tensor angles =
      times.unsqueeze(-1) *
      (at::arange(rates, times.options()) *
       (-std::log(10000) / static_cast<double>(rates - 1)))
          .exp();
  return at::cat({angles.sin(), angles.cos()}, -1);
}

}  // namespace

ActionHead::ActionHead(const Config& config)
    : decoder_width_(config.settings.decoder().hidden_size()),
      width_(config.settings.action_hidden_size()) {
  const auto add = [&](const char* name, int64_t inputs, int64_t outputs) {
    return Add<nn::Linear>(
        name, inputs, outputs,
        nn::Normal(config.settings.decoder().initializer_range()), nn::kNoBias);
  };
  if (!config.settings.use_state_string_representation() &&
      !config.states.empty())
    state_ = add("propri_proj", 2 * WidthOf(config.states), decoder_width_);
  action_ = add("w1", 2 * WidthOf(config.actions), width_);
  with_time_ = add("w2", 2 * width_, width_);
  token_ = add("w3", width_, width_);
  velocity_ = add("action_proj_back", width_, WidthOf(config.actions));
}

at::Tensor ActionHead::EmbedStates(const at::Tensor& masked_states) const {
  const nn::FullPrecision fp32;
  return state_->Forward(masked_states);
}

at::Tensor ActionHead::EmbedActions(const at::Tensor& actions,
                                    const at::Tensor& mask,
                                    const at::Tensor& times) const {
  const nn::FullPrecision fp32;
  const at::Tensor embedded = action_->Forward(at::cat(
      {actions,
       mask.to(at::kFloat).view({mask.size(0), 1, 1, -1}).expand_as(actions)},
      -1));
  const at::Tensor codes =
      TimeCodes(times, width_).unsqueeze(2).expand_as(embedded);
  return at::constant_pad_nd(token_->Forward(at::silu(with_time_->Forward(
                                 at::cat({embedded, codes}, -1)))),
                             {0, decoder_width_ - width_});
}

at::Tensor ActionHead::Velocities(const at::Tensor& outputs) const {
  const nn::FullPrecision fp32;
  return velocity_->Forward(outputs.narrow(-1, 0, width_));
}

}  // namespace vla::wall_x

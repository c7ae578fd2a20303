// The half of Policy that predicts.
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <cmath>

#include "worker/models/wall_x/policy.h"

namespace vla::wall_x {

at::Tensor Policy::PredictNormalized(const Batch& batch) const {
  const at::NoGradGuard no_gradients;
  const int64_t width = FindFeature(data(), kAction)->vector().width();
  at::Tensor chunks = at::full({batch.at(qwen::kLengths).size(0),
                                config_.settings.action_horizon(), width},
                               NAN);
  if (batch.at(kRobots).numel() == 0) return chunks;
  const at::Tensor actions =
      config_.flow() ? Denoise(batch).cpu() : DecodeFast(batch);
  return chunks.index_copy_(0, batch.at(kRobots).cpu(),
                            actions.narrow(2, 0, width));
}

at::Tensor Policy::Denoise(const Batch& batch) const {
  Context context;
  ReadPrompts(batch, batch.at(kRobots).slice(0, 0, 0), context);
  const at::Tensor noise = batch.at(kNoise).narrow(1, 0, 1);
  const at::Tensor present = batch.at(kActionMask).unsqueeze(1).unsqueeze(2);
  const int steps = config_.settings.num_inference_timesteps();
  at::Tensor actions = noise;
  for (int step = 0; step < steps; ++step) {
    const at::Tensor times = at::full(
        {noise.size(0), 1}, static_cast<double>(step) / steps, noise.options());
    // No loss shapes the velocity of an absent element. It takes the path that
    // it had in training, to zero.
    actions =
        actions +
        at::where(present, Velocities(batch, context, actions, times), -noise) /
            steps;
  }
  return actions.squeeze(1);
}

int64_t Policy::MaxNewTokens(const Batch& batch) const {
  if (config_.settings.has_max_new_tokens())
    return config_.settings.max_new_tokens();
  // At worst a token is one byte of a coefficient's UTF-8. These are the
  // largest of actions within [-4, 4].
  const FastTokenizer& fast = *vocabulary_.fast;
  const int64_t horizon = config_.settings.action_horizon();
  const double largest = 4 * fast.scale() * std::sqrt(horizon) -
                         static_cast<double>(fast.min_token());
  const int64_t bytes =
      1 + (largest >= 0x80 ? 1 : 0) + (largest >= 0x800 ? 1 : 0);
  return bytes * horizon * batch.at(kActionMask).sum(1).max().item<int64_t>();
}

std::vector<std::vector<int64_t>> Policy::Spell(const Batch& batch) const {
  const at::NoGradGuard no_gradients;
  const at::Tensor& robots = batch.at(kRobots);
  const int64_t count = robots.size(0);
  Context context;
  at::Tensor outputs =
      ReadPrompts(batch,
                  robots * batch.at(qwen::kIds).size(1) +
                      batch.at(qwen::kLengths).index_select(0, robots) - 1,
                  context);
  // Only an action token or the end can belong to a chunk.
  const int64_t end = vocabulary_.fast->vocab_size();
  const at::Tensor choices = at::constant_pad_nd(
      at::arange(end, robots.options()) + vocabulary_.first_fast_id, {0, 1},
      vocabulary_.chat.ids().turn_end);
  const at::Tensor table = OutputTable().index_select(0, choices);

  std::vector<std::vector<int64_t>> spelt(count);
  std::vector<bool> open(count, true);
  const int64_t most = MaxNewTokens(batch);
  for (int64_t step = 0;; ++step) {
    const at::Tensor chosen = at::linear(outputs, table).argmax(1);
    const at::Tensor on_host = chosen.cpu();
    for (int64_t i = 0; i < count; ++i) {
      const int64_t token = on_host.accessor<int64_t, 1>()[i];
      if (token == end) open[i] = false;
      if (open[i]) spelt[i].push_back(token);
    }
    if (step + 1 == most || std::ranges::count(open, true) == 0) return spelt;
    context.visible = at::constant_pad_nd(context.visible, {0, 1}, 1);
    outputs =
        decoder_
            ->Forward(
                {.inputs = decoder_->embedding().Rows(
                     choices.index({chosen}).unsqueeze(1)),
                 .positions =
                     (context.next_positions + step).expand({count, 1, 3}),
                 .visible = context.visible},
                context.cache)
            .squeeze(1);
  }
}

at::Tensor Policy::DecodeFast(const Batch& batch) const {
  const at::Tensor masks = batch.at(kActionMask).cpu();
  const int64_t horizon = config_.settings.action_horizon();
  at::Tensor chunks = at::zeros({masks.size(0), horizon, masks.size(1)});
  const std::vector<std::vector<int64_t>> spelt = Spell(batch);
  for (int64_t i = 0; i < masks.size(0); ++i) {
    const at::Tensor present = masks[i].nonzero().squeeze(1);
    const absl::StatusOr<ActionRows> rows =
        vocabulary_.fast->Decode(spelt[i], horizon, present.size(0));
    if (rows.ok()) {
      chunks[i].index_copy_(1, present,
                            at::tensor(rows->values).view({horizon, -1}));
    } else {
      chunks[i].fill_(NAN);
    }
  }
  return chunks;
}

}  // namespace vla::wall_x

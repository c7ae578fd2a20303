#include "worker/models/two_towers/policy.h"

#include <ATen/core/grad_mode.h>

namespace vla::two_towers {

// All that does not depend on the noisy actions or the time.
struct Policy::Context {
  // Makes each sample that many in a row.
  void Repeat(int64_t times) {
    if (times == 1) return;
    const auto repeat = [&](at::Tensor& x) {
      x = x.repeat_interleave(times, 0);
    };
    for (nn::KeyValues& layer : memory) {
      repeat(layer.keys);
      repeat(layer.values);
    }
    for (at::Tensor& tokens : observed) repeat(tokens);
    repeat(positions);
    repeat(visible);
  }

  nn::Tower::Memory memory;
  // The expert's stretches before the actions.
  std::vector<at::Tensor> observed;
  // Of all the expert's tokens, as in nn::Tower::Pass.
  at::Tensor positions;
  at::Tensor visible;
};

at::Tensor Policy::VisibleInPrefix(const at::Tensor& valid) const {
  return valid.unsqueeze(1);
}

std::vector<Policy::Stretch> Policy::EmbedForExpert(const Batch& batch) const {
  if (!batch.contains(kState)) return {};
  const at::Tensor& states = batch.at(kState);
  return {{parts_.head->EmbedStates(states).unsqueeze(1),
           batch.at(kWords).new_ones({states.size(0), 1})}};
}

Policy::Context Policy::Observe(const Batch& batch, at::Tensor* outputs) const {
  const auto [tokens, prefix] = EmbedPrefix(batch);
  Context context;
  context.memory = parts_.vlm->Lead({.inputs = tokens,
                                     .positions = prefix.cumsum(1) - 1,
                                     .visible = VisibleInPrefix(prefix)},
                                    outputs);

  std::vector<at::Tensor> valid;
  std::vector<at::Tensor> numbers;
  const auto append = [&](const at::Tensor& own) {
    numbers.push_back(
        at::full({own.size(1)}, std::ssize(valid), batch.at(kIds).options()));
    valid.push_back(own);
  };
  for (const Stretch& stretch : EmbedForExpert(batch)) {
    context.observed.push_back(stretch.tokens);
    append(stretch.valid);
  }
  append(prefix.new_ones({prefix.size(0), batch.at(kNoise).size(2)}));

  const at::Tensor suffix = at::cat(valid, 1);
  const at::Tensor stretches = at::cat(numbers);
  context.positions = prefix.sum(1, /*keepdim=*/true) + suffix.cumsum(1) - 1;
  context.visible =
      at::cat({prefix.unsqueeze(1).expand({-1, suffix.size(1), -1}),
               (stretches <= stretches.unsqueeze(1)) & suffix.unsqueeze(1)},
              2);
  return context;
}

at::Tensor Policy::Velocities(const Context& context, const at::Tensor& actions,
                              const at::Tensor& times) const {
  const FlowHead::Embedded embedded = parts_.head->Embed(actions, times);
  std::vector<at::Tensor> inputs = context.observed;
  inputs.push_back(embedded.actions);
  const at::Tensor outputs =
      parts_.expert->Follow({.inputs = at::cat(inputs, 1),
                             .positions = context.positions,
                             .visible = context.visible,
                             .condition = embedded.condition},
                            context.memory);
  return parts_.head->Velocities(outputs.slice(1, -actions.size(1)));
}

std::vector<LossTerm> Policy::LossTerms() const {
  return {{"action_loss"}, {"truncated_rate", 0}};
}

std::vector<at::Tensor> Policy::LossCounts(const Batch& batch) const {
  return {batch.at(kKnown).flatten(1).sum(1) * batch.at(kNoise).size(1),
          at::ones_like(batch.at(kTruncated))};
}

std::vector<at::Tensor> Policy::LossSums(const Batch& batch) const {
  return FlowSums(batch, nullptr);
}

std::vector<at::Tensor> Policy::FlowSums(const Batch& batch,
                                         at::Tensor* outputs) const {
  const at::Tensor& noise = batch.at(kNoise);
  const at::Tensor& times = batch.at(kTimes);
  Context context = Observe(batch, outputs);
  context.Repeat(noise.size(1));
  const at::Tensor actions = batch.at(kAction).unsqueeze(1);
  const at::Tensor target = noise - actions;
  const at::Tensor noisy = actions + times.unsqueeze(2).unsqueeze(3) * target;
  const at::Tensor error =
      Velocities(context, noisy.flatten(0, 1), times.flatten())
          .view_as(target) -
      target;
  return {(options_.absolute_error ? error.abs() : error.square())
              .masked_fill(~batch.at(kKnown).unsqueeze(1), 0)
              .flatten(1)
              .sum(1),
          batch.at(kTruncated).to(at::kFloat)};
}

at::Tensor Policy::PredictNormalized(const Batch& batch) const {
  const at::NoGradGuard no_gradients;
  const Context context = Observe(batch, nullptr);
  return parts_.head
      ->Denoise(batch.at(kNoise).select(1, 0), options_.euler_steps,
                [&](const at::Tensor& actions, const at::Tensor& times) {
                  return Velocities(context, actions, times);
                })
      .narrow(2, 0, FindFeature(data(), kAction)->vector().width());
}

}  // namespace vla::two_towers

#include "worker/models/wall_x/policy.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "worker/kernels/operations.h"

namespace vla::wall_x {
namespace {

nn::DecoderShape DecoderShapeOf(const v1::WallXSettings& settings,
                                int64_t vocabulary) {
  nn::DecoderShape shape = qwen::DecoderShapeOf(settings.decoder(), vocabulary);
  shape.expert = {settings.expert_hidden_size(),
                  settings.expert_intermediate_size(),
                  settings.attention_moe()};
  return shape;
}

// The action expert, or the action head.
bool IsForActions(const std::string& name) {
  return name.starts_with("action_preprocessor.") ||
         absl::StrContains(name, "experts.1.");
}

// [n], from values that belong to the samples `owners`.
at::Tensor SumBySample(const Batch& batch, const at::Tensor& owners,
                       const at::Tensor& values) {
  return at::zeros(batch.at(qwen::kLengths).sizes(), values.options())
      .index_add(0, owners, values);
}

at::Tensor SumOverLabels(const Batch& batch, const at::Tensor& values) {
  return SumBySample(
      batch,
      batch.at(qwen::kLabelSlots).div(batch.at(qwen::kIds).size(1), "floor"),
      values.to(at::kFloat));
}

}  // namespace

Policy::Policy(Config config, Vocabulary vocabulary,
               const v1::DataProfile& data)
    : Model(data),
      config_(std::move(config)),
      vocabulary_(std::move(vocabulary)),
      batcher_(config_, vocabulary_, this->data()),
      has_conversations_(std::ranges::any_of(
          data.datasets(), &v1::DatasetProfile::conversations)) {
  const v1::WallXSettings& settings = config_.settings;
  const int64_t tokens = vocabulary_.chat.tokenizer().size();
  vision_ = Add<nn::QwenVision>(
      "visual", qwen::VisionShapeOf(settings.vision(), settings.decoder()));
  head_ = Add<ActionHead>("action_preprocessor", config_);
  decoder_ = Add<nn::Decoder>("model", DecoderShapeOf(settings, tokens));
  if (!settings.decoder().tie_word_embeddings()) {
    output_ = Add<nn::Linear>(
        "lm_head", settings.decoder().hidden_size(), tokens,
        nn::Normal(settings.decoder().initializer_range()), nn::kNoBias);
  }
}

Execution Policy::execution() const {
  return {config_.settings.n_action_steps()};
}

bool Policy::IsReached(const std::string& name) const {
  if (name.starts_with("visual."))
    return has_conversations_ || !config_.cameras.empty();
  if (absl::StrContains(name, "propri_proj"))
    return FindFeature(data(), kState) != nullptr;
  if (IsForActions(name)) return config_.flow();
  if (HasLabels()) return true;
  // Of the last layer, action tokens read only the prompt's keys and values.
  std::string_view part = name;
  if (!absl::ConsumePrefix(
          &part, absl::StrCat(
                     "model.layers.",
                     config_.settings.decoder().num_hidden_layers() - 1, ".")))
    return name != "lm_head.weight";
  return !absl::StrContains(part, "experts.0.") ||
         part.starts_with("self_attn.k_") || part.starts_with("self_attn.v_");
}

v1::OptimizerSettings::Group Policy::GroupOf(
    const nn::Weight& parameter) const {
  const v1::WallXSettings& settings = config_.settings;
  const bool for_actions = IsForActions(parameter.name);
  const bool vlm_frozen =
      settings.freeze_vlm() || settings.train_action_expert_only();
  v1::OptimizerSettings::Group group;
  // What no loss reaches would only decay, and take the optimizer's memory.
  group.set_frozen(!IsReached(parameter.name) || (vlm_frozen && !for_actions));
  if (for_actions && settings.has_action_expert_learning_rate())
    group.set_lr(settings.action_expert_learning_rate());
  if (parameter.tensor.dim() < 2) group.set_weight_decay(0);
  return group;
}

Batch Policy::Arrange(Samples samples, std::span<const uint64_t> seeds) const {
  return batcher_.Arrange(samples, seeds);
}

at::Tensor Policy::OutputTable() const {
  return output_ ? output_->Values() : decoder_->embedding().Values();
}

at::Tensor Policy::IsFastToken(const at::Tensor& ids) const {
  return (ids >= vocabulary_.first_fast_id) &
         (ids < vocabulary_.first_fast_id + vocabulary_.fast->vocab_size());
}

nn::DecoderPass Policy::PromptPass(const Batch& batch, const at::Tensor& wanted,
                                   Context& context) const {
  const at::Tensor& robots = batch.at(kRobots);
  at::Tensor tokens = qwen::Embed(batch, decoder_->embedding(), *vision_);
  if (head_->embeds_states()) {
    tokens = tokens.flatten(0, 1)
                 .index_copy(0, batch.at(kStateSlots),
                             head_->EmbedStates(batch.at(kMaskedState)))
                 .view_as(tokens);
  }
  const auto of_robots = [&](const char* key) {
    return batch.at(key).index_select(0, robots).unsqueeze(1).unsqueeze(2);
  };
  context.visible =
      at::arange(tokens.size(1), robots.options()) < of_robots(qwen::kLengths);
  context.next_positions = of_robots(qwen::kNextPositions);
  return {.inputs = tokens,
          .positions = batch.at(qwen::kPositions),
          .wanted = wanted};
}

at::Tensor Policy::ReadPrompts(const Batch& batch, const at::Tensor& wanted,
                               Context& context) const {
  at::Tensor outputs =
      decoder_->Forward(PromptPass(batch, wanted, context), context.cache);
  if (const at::Tensor& robots = batch.at(kRobots);
      robots.size(0) < batch.at(qwen::kIds).size(0)) {
    for (nn::KeyValues& memory : context.cache) {
      memory = {memory.keys.index_select(0, robots),
                memory.values.index_select(0, robots)};
    }
  }
  return outputs;
}

nn::DecoderPass Policy::ActionPass(const Batch& batch, const Context& context,
                                   const at::Tensor& actions,
                                   const at::Tensor& times) const {
  const int64_t count = actions.size(0);
  const int64_t horizon = actions.size(2);
  const int64_t length = actions.size(1) * horizon;
  // The draws lie end to end, at the same positions, and do not see each other.
  const at::Tensor places =
      at::arange(length, context.next_positions.options());
  const at::Tensor draws = places.div(horizon, "floor");
  at::Tensor among = draws.unsqueeze(1) == draws;
  if (config_.settings.causal_action_attention_mask()) among = among.tril();
  return {
      .inputs = head_->EmbedActions(actions, batch.at(kActionMask), times)
                    .flatten(1, 2),
      .positions = (context.next_positions + (places % horizon).unsqueeze(1))
                       .expand({count, length, 3}),
      .visible = at::cat({context.visible.expand({count, length, -1}),
                          among.expand({count, length, length})},
                         2),
      .by_expert = true};
}

at::Tensor Policy::Velocities(const Batch& batch, const Context& context,
                              const at::Tensor& actions,
                              const at::Tensor& times) const {
  nn::Decoder::Cache cache = context.cache;
  return head_
      ->Velocities(
          decoder_->Forward(ActionPass(batch, context, actions, times), cache))
      .view_as(actions);
}

std::pair<at::Tensor, at::Tensor> Policy::RunBatch(const Batch& batch) const {
  Context context;
  const nn::DecoderPass prompts =
      PromptPass(batch, batch.at(qwen::kLabelSlots), context);
  const at::Tensor& robots = batch.at(kRobots);
  const int64_t count = prompts.inputs.size(0);
  if (!config_.flow() || robots.numel() == 0) {
    return {decoder_->Forward(prompts, context.cache),
            at::zeros({count}, robots.options().dtype(at::kFloat))};
  }
  const at::Tensor& noise = batch.at(kNoise);
  const at::Tensor& times = batch.at(kTimes);
  const at::Tensor target = batch.at(kAction).unsqueeze(1) - noise;
  nn::DecoderPass actions = ActionPass(
      batch, context, noise + times.unsqueeze(2).unsqueeze(3) * target, times);
  if (robots.size(0) < count) actions.continued = robots;
  const nn::Tensors outputs =
      decoder_->Forward({prompts, actions}, context.cache);
  return {outputs[0],
          SumBySample(batch, robots,
                      (head_->Velocities(outputs[1]).view_as(target) - target)
                          .square()
                          .masked_fill(~batch.at(kKnown).unsqueeze(1), 0)
                          .flatten(1)
                          .sum(1))};
}

std::vector<LossTerm> Policy::LossTerms() const {
  std::vector<LossTerm> terms;
  if (config_.flow())
    terms.push_back({"flow_loss", config_.settings.flow_loss_weight()});
  if (HasLabels()) terms.push_back({"cross_entropy_loss"});
  if (!config_.flow()) {
    terms.push_back({"action_accuracy", 0});
    terms.push_back({"action_clamped_rate", 0});
  }
  terms.push_back({"truncated_rate", 0});
  return terms;
}

std::vector<at::Tensor> Policy::LossCounts(const Batch& batch) const {
  const at::Tensor& robots = batch.at(kRobots);
  std::vector<at::Tensor> counts;
  if (config_.flow()) {
    counts.push_back(SumBySample(
        batch, robots,
        batch.at(kKnown).flatten(1).sum(1) * batch.at(kNoise).size(1)));
  }
  if (HasLabels()) counts.push_back(batch.at(qwen::kLabelCounts));
  if (!config_.flow()) {
    counts.push_back(SumOverLabels(batch, IsFastToken(batch.at(qwen::kLabels)))
                         .to(at::kLong));
    counts.push_back(SumBySample(batch, robots, at::ones_like(robots)));
  }
  counts.push_back(at::ones_like(batch.at(qwen::kLengths)));
  return counts;
}

at::Tensor Policy::Logits(const Batch& batch) const {
  Context context;
  return kernels::Linear(
             ReadPrompts(batch, batch.at(qwen::kLabelSlots), context),
             OutputTable())
      .to(at::kFloat);
}

std::vector<at::Tensor> Policy::LossSums(const Batch& batch) const {
  const auto [outputs, flow_errors] = RunBatch(batch);
  std::vector<at::Tensor> sums;
  if (config_.flow()) sums.push_back(flow_errors);
  if (HasLabels()) {
    const at::Tensor& labels = batch.at(qwen::kLabels);
    const at::Tensor logits =
        kernels::Linear(outputs, OutputTable()).to(at::kFloat);
    sums.push_back(
        SumOverLabels(batch, -kernels::LogProbabilities(logits, labels)));
    if (!config_.flow()) {
      sums.push_back(SumOverLabels(
          batch, (logits.argmax(1) == labels) & IsFastToken(labels)));
      sums.push_back(batch.at(kClamped).to(at::kFloat));
    }
  }
  sums.push_back(batch.at(qwen::kTruncated).to(at::kFloat));
  return sums;
}

}  // namespace vla::wall_x

#include "worker/models/gr1/policy.h"

#include <ATen/core/grad_mode.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "worker/models/normalizer.h"

namespace vla::gr1 {
namespace {

nn::Activation ActivationOf(const Settings& settings) {
  if (settings.activation_function() == Settings::RELU)
    return nn::Activation::kRelu;
  return settings.activation_function() == Settings::GELU
             ? nn::Activation::kGelu
             : nn::Activation::kTanhGelu;
}

// The reverse of PreparePictures(), but for the size, on the CPU.
at::Tensor ToPixels(const at::Tensor& pictures) {
  const at::Tensor levels = pictures.cpu().permute({0, 2, 3, 1}) *
                                at::tensor(at::ArrayRef(kImageNetStd)) +
                            at::tensor(at::ArrayRef(kImageNetMean));
  return (255 * levels.nan_to_num().clamp(0, 1)).round().to(at::kByte);
}

}  // namespace

Policy::Policy(Settings settings, Tokenizer tokenizer,
               const v1::DataProfile& data)
    : Model(data),
      settings_(std::move(settings)),
      batcher_(settings_, std::move(tokenizer), data) {
  const int64_t width = settings_.embed_dim();
  const v1::Feature* state = FindFeature(data, kState);
  observer_ = Add<Observer>("", settings_, state ? state->vector().width() : 0);
  action_query_ = Add<nn::Embedding>("action_queries", 1, width);
  chunk_queries_ = Add<nn::Embedding>(
      "action_chunk_queries", settings_.chunk_size(), width, nn::Constant(0));
  for (int i = 0; i < settings_.cameras_size(); ++i) {
    frame_queries_.push_back(
        Add<nn::Embedding>(i == 0 ? "obs_queries" : "obs_hand_queries",
                           Layout(settings_).queries_per_frame(), width));
  }
  input_norm_ = Add<nn::LayerNorm>("embed_ln", width);
  trunk_ = Add<nn::Gpt2>(
      "transformer",
      nn::Gpt2::Shape{settings_.n_layer(), width, settings_.n_head(),
                      settings_.n_positions(), ActivationOf(settings_),
                      settings_.dropout()});
  action_layers_ = {Add<nn::Linear>("pred_act_mlps.0", width, width / 2),
                    Add<nn::Linear>("pred_act_mlps.1", width / 2, width / 2)};
  const int64_t actions = FindFeature(data, kAction)->vector().width();
  arm_ = Add<nn::Linear>("pred_arm_act", width / 2,
                         actions - (settings_.binary_gripper() ? 1 : 0));
  if (settings_.binary_gripper())
    gripper_ = Add<nn::Linear>("pred_gripper_act", width / 2, 1);
  if (!settings_.cameras().empty()) frame_head_ = Add<FrameHead>("", settings_);
}

Execution Policy::execution() const {
  return {.action_steps = settings_.test_chunk_size(),
          .history = settings_.seq_len()};
}

v1::OptimizerSettings::Group Policy::GroupOf(
    const nn::Weight& parameter) const {
  const std::string& name = parameter.name;
  const bool film =
      absl::StrContains(name, ".scale.") || absl::StrContains(name, ".shift.");
  const bool for_frames = name.starts_with("decoder_") ||
                          name.starts_with("obs_") || name == "mask_token";
  v1::OptimizerSettings::Group group;
  group.set_frozen(
      (settings_.frozen_text() && name.starts_with(kClip)) ||
      (settings_.frozen_visual() && name.starts_with(kMae)) ||
      (settings_.dino().frozen() && name.starts_with(kDino) && !film) ||
      (for_frames && !PredictsFrames(settings_)));
  return group;
}

Batch Policy::Arrange(Samples samples,
                      std::span<const uint64_t> /*seeds*/) const {
  return batcher_.Make(samples);
}

int Policy::FrameCameras() const {
  return PredictsFrames(settings_) ? settings_.cameras_size() : 0;
}

Policy::Answers Policy::Ask(const Observer::Observed& observed,
                            const at::Tensor& action_steps,
                            int64_t frame_steps) const {
  const Layout layout(settings_);
  const int64_t count = action_steps.size(0);
  const auto range = [&](int64_t first, int64_t length) {
    return at::arange(first, first + length, action_steps.options());
  };
  std::vector<at::Tensor> tokens;
  std::vector<at::Tensor> positions;
  std::vector<int64_t> lengths;
  // `group` is [tokens, width], or has them for each sample and step.
  const auto add = [&](const at::Tensor& group, const at::Tensor& steps,
                       const at::Tensor& places) {
    const at::Tensor own =
        (steps.unsqueeze(-1) * layout.size() + places).expand({count, -1, -1});
    tokens.push_back(
        group.expand({count, own.size(1), own.size(2), settings_.embed_dim()})
            .flatten(1, 2));
    positions.push_back(own.flatten(1));
    lengths.push_back(tokens.back().size(1));
  };
  add(observed.tokens, range(0, observed.tokens.size(1)), observed.places);
  add(action_query_->Values() + chunk_queries_->Values(), action_steps,
      range(layout.action_queries(), settings_.chunk_size()));
  for (int i = 0; frame_steps > 0 && i < FrameCameras(); ++i) {
    add(frame_queries_[i]->Values(), range(0, frame_steps),
        range(layout.frame_queries(i), layout.queries_per_frame()));
  }

  const at::Tensor all = at::cat(positions, 1);
  const at::Tensor visible = (positions[0].unsqueeze(1) <= all.unsqueeze(2)) &
                             observed.usable.flatten(1).unsqueeze(1);
  const std::vector<at::Tensor> outputs =
      trunk_->Forward(input_norm_->Forward(at::cat(tokens, 1)), all, visible)
          .split_with_sizes(lengths, 1);

  // Upstream has no activation between these.
  at::Tensor hidden = outputs[1].unflatten(1, {-1, settings_.chunk_size()});
  for (const nn::Linear* layer : action_layers_)
    hidden = layer->Forward(hidden);
  at::Tensor actions = arm_->Forward(hidden);
  if (gripper_) actions = at::cat({actions, gripper_->Forward(hidden)}, 3);
  Answers answers = {actions.to(at::kFloat), {}};
  for (size_t i = 2; i < outputs.size(); ++i)
    answers.frames.push_back(outputs[i].unflatten(1, {frame_steps, -1}));
  return answers;
}

Policy::Answers Policy::AskForLosses(const Observer::Observed& observed,
                                     const Batch& batch) const {
  const at::Tensor& valid = batch.at(kValid);
  return Ask(
      observed,
      at::arange(valid.size(1), batch.at(kEnds).options()).expand_as(valid),
      valid.size(1) - settings_.skip_frame());
}

std::vector<Policy::Frames> Policy::PredictFrames(
    const Observer::Observed& observed, const Answers& answers,
    const Batch& batch) const {
  std::vector<Frames> frames(FrameCameras());
  std::vector<at::Tensor> outputs(FrameCameras());
  for (int i = 0; i < FrameCameras(); ++i) {
    outputs[i] = answers.frames[i].flatten(0, 1).index_select(
        0, batch.at(CameraKey(kPairSlots, i)));
  }
  if (outputs.empty() || at::cat(outputs).size(0) == 0) return frames;
  const at::Tensor predicted = frame_head_->Forward(at::cat(outputs));
  for (int64_t i = 0, first = 0; i < FrameCameras(); ++i) {
    const int64_t pairs = outputs[i].size(0);
    if (pairs == 0) continue;
    frames[i] = {predicted.narrow(0, first, pairs),
                 observed.pictures[i].index_select(
                     0, batch.at(CameraKey(kPairPictures, i)))};
    first += pairs;
  }
  return frames;
}

std::vector<LossTerm> Policy::LossTerms() const {
  std::vector<LossTerm> terms = {
      {"rgb_static_loss", settings_.frame_loss_ratio()},
      {"rgb_gripper_loss", settings_.frame_loss_ratio()}};
  terms.resize(FrameCameras());
  terms.push_back({"action_arm_loss", settings_.arm_loss_ratio()});
  if (gripper_) terms.push_back({"action_gripper_loss"});
  return terms;
}

void Policy::AddActionSums(const at::Tensor& values,
                           std::vector<at::Tensor>& sums) const {
  const at::Tensor by_element = values.sum(at::IntArrayRef{1, 2});
  sums.push_back((gripper_ ? by_element.slice(1, 0, -1) : by_element).sum(1));
  if (gripper_) sums.push_back(by_element.select(1, -1));
}

std::vector<at::Tensor> Policy::LossCounts(const Batch& batch) const {
  const int64_t side = settings_.rgb_shape();
  std::vector<at::Tensor> counts(FrameCameras());
  for (int i = 0; i < FrameCameras(); ++i) {
    counts[i] =
        batch.at(CameraKey(kSeen, i)).slice(1, settings_.skip_frame()).sum(1) *
        (3 * side * side);
  }
  AddActionSums(batch.at(kKnown), counts);
  return counts;
}

std::vector<at::Tensor> Policy::LossSums(const Batch& batch) const {
  const Observer::Observed observed = observer_->Forward(batch);
  const Answers answers = AskForLosses(observed, batch);
  const std::vector<Frames> frames = PredictFrames(observed, answers, batch);
  std::vector<at::Tensor> sums;
  for (int i = 0; i < FrameCameras(); ++i) {
    const int64_t steps = answers.frames[i].size(1);
    at::Tensor errors =
        answers.actions.new_zeros({answers.actions.size(0) * steps});
    if (frames[i].predicted.defined()) {
      errors = errors.index_copy(
          0, batch.at(CameraKey(kPairSlots, i)),
          (frames[i].predicted - frame_head_->Targets(frames[i].truth))
              .square()
              .sum(at::IntArrayRef{1, 2}));
    }
    sums.push_back(errors.view({-1, steps}).sum(1));
  }

  const at::Tensor& targets = batch.at(kTargets);
  at::Tensor errors =
      at::smooth_l1_loss(answers.actions, targets, at::Reduction::None);
  if (gripper_) {
    errors = at::cat({errors.slice(3, 0, -1),
                      at::binary_cross_entropy_with_logits(
                          answers.actions.slice(3, -1), targets.slice(3, -1),
                          {}, {}, at::Reduction::None)},
                     3);
  }
  AddActionSums(errors.masked_fill(~batch.at(kKnown), 0), sums);
  return sums;
}

at::Tensor Policy::PredictNormalized(const Batch& batch) const {
  const at::NoGradGuard no_gradients;
  const at::Tensor last = batch.at(kValid).sum(1, /*keepdim=*/true) - 1;
  at::Tensor actions = Ask(observer_->Forward(batch), last, /*frame_steps=*/0)
                           .actions.squeeze(1);
  if (!gripper_) return actions;
  const at::Tensor logits = actions.select(2, -1);
  const at::Tensor levels =
      batch.at(kLevels).gather(1, (logits > 0).to(at::kLong));
  return at::cat({actions.slice(2, 0, -1), levels.unsqueeze(2)}, 2);
}

std::vector<Illustration> Policy::Illustrate(const Batch& batch) const {
  if (!PredictsFrames(settings_)) return {};
  const at::NoGradGuard no_gradients;
  const Observer::Observed observed = observer_->Forward(batch);
  const std::vector<Frames> frames =
      PredictFrames(observed, AskForLosses(observed, batch), batch);
  const at::Tensor& valid = batch.at(kValid);
  const int64_t skip = settings_.skip_frame();
  // Those of each sample's first step. A sample that has none stays black.
  const auto firsts = [&](const at::Tensor& pictures, const at::Tensor& slots,
                          int64_t steps) {
    const int64_t side = settings_.rgb_shape();
    at::Tensor all =
        at::zeros({valid.size(0) * steps, side, side, 3}, at::kByte);
    if (pictures.defined()) all.index_copy_(0, slots.cpu(), ToPixels(pictures));
    return all.slice(0, 0, {}, steps);
  };
  std::vector<Illustration> columns;
  for (int i = 0; i < FrameCameras(); ++i) {
    const auto& [predicted, truth] = frames[i];
    const at::Tensor& pairs = batch.at(CameraKey(kPairSlots, i));
    const std::string name(
        absl::StripPrefix(settings_.cameras(i), "observation.images."));
    columns.push_back(
        {name + ": given",
         firsts(observed.pictures[i], batch.at(CameraKey(kPictureSlots, i)),
                valid.size(1))});
    columns.push_back(
        {absl::StrCat(
             "predicted, +", skip,
             settings_.without_norm_pixel_loss() ? "" : " (true patch levels)"),
         firsts(
             truth.defined() ? frame_head_->Restore(predicted, truth) : truth,
             pairs, valid.size(1) - skip)});
    columns.push_back({absl::StrCat("true, +", skip),
                       firsts(truth, pairs, valid.size(1) - skip)});
  }
  return columns;
}

}  // namespace vla::gr1

#include "worker/models/act/policy.h"

#include <utility>

#include "absl/strings/strip.h"
#include "common/base/random.h"
#include "worker/models/normalizer.h"
#include "worker/nn/positions.h"

namespace vla::act {
namespace {

using Role = Transformer::Role;

int Depth(v1::ActSettings::Backbone backbone) {
  return std::stoi(std::string(
      absl::StripPrefix(v1::ActSettings::Backbone_Name(backbone), "RESNET")));
}

}  // namespace

Policy::Policy(const v1::ActSettings& settings, const v1::DataProfile& data)
    : Model(data), settings_(settings) {
  const int64_t width = settings.dim_model();
  for (const v1::Feature& feature : data.features()) {
    if (!feature.has_camera()) continue;
    cameras_.push_back(feature.name());
    for (const v1::DatasetProfile& dataset : data.datasets())
      lacks_cameras_ |= FindFeature(dataset, feature.name()) == nullptr;
  }
  if (settings.use_vae()) AddStyleEncoder(data);
  if (!cameras_.empty()) {
    backbone_ =
        Add<nn::ResNet>("model.backbone", Depth(settings.vision_backbone()),
                        settings.backbone_width(),
                        settings.replace_final_stride_with_dilation());
    image_projection_ =
        Add<nn::Conv2d>("model.encoder_img_feat_input_proj",
                        nn::Conv2d::Shape{backbone_->channels(), width});
  }

  style_projection_ = Add<nn::Linear>("model.encoder_latent_input_proj",
                                      settings.latent_dim(), width);
  for (const auto& [key, name] :
       {std::pair(kState, "model.encoder_robot_state_input_proj"),
        std::pair(kEnvironmentState, "model.encoder_env_state_input_proj")}) {
    if (const v1::Feature* feature = FindFeature(data, key)) {
      inputs_.push_back(
          {key, Add<nn::Linear>(name, feature->vector().width(), width)});
    }
  }
  input_positions_ = Add<nn::Embedding>("model.encoder_1d_feature_pos_embed",
                                        1 + std::ssize(inputs_), width);
  encoder_ = Add<Transformer>("model.encoder", settings, Role::kEncoder,
                              settings.n_encoder_layers());
  queries_ = Add<nn::Embedding>("model.decoder_pos_embed",
                                settings.chunk_size(), width);
  decoder_ = Add<Transformer>("model.decoder", settings, Role::kDecoder,
                              settings.n_decoder_layers());
  action_head_ = Add<nn::Linear>("model.action_head", width,
                                 FindFeature(data, kAction)->vector().width());
}

void Policy::AddStyleEncoder(const v1::DataProfile& data) {
  const int64_t width = settings_.dim_model();
  style_query_ = Add<nn::Embedding>("model.vae_encoder_cls_embed", 1, width);
  for (const auto& [key, name] :
       {std::pair(kState, "model.vae_encoder_robot_state_input_proj"),
        std::pair(kAction, "model.vae_encoder_action_input_proj")}) {
    if (const v1::Feature* feature = FindFeature(data, key)) {
      style_inputs_.push_back(
          {key, Add<nn::Linear>(name, feature->vector().width(), width)});
    }
  }
  // The query, the state if there is one, and the chunk.
  const int64_t length = std::ssize(style_inputs_) + settings_.chunk_size();
  style_positions_ = AddBuffer(
      "model.vae_encoder_pos_enc", {1, length, width},
      [length, width](at::Tensor& table, at::Generator&) {
        table.copy_(nn::SinusoidCodes(at::arange(length, at::kDouble), width));
      });
  style_encoder_ =
      Add<Transformer>("model.vae_encoder", settings_, Role::kStyleEncoder,
                       settings_.n_vae_encoder_layers());
  style_head_ = Add<nn::Linear>("model.vae_encoder_latent_output_proj", width,
                                2 * settings_.latent_dim());
}

std::vector<LossTerm> Policy::LossTerms() const {
  if (!settings_.use_vae()) return {{"l1_loss"}};
  return {{"l1_loss"}, {"kld_loss", settings_.kl_weight()}};
}

Batch Policy::Arrange(Samples samples, std::span<const uint64_t> seeds) const {
  Batch batch = std::move(samples.tensors);
  for (const std::string& camera : cameras_)
    batch[camera] = batch.at(camera).squeeze(1);
  if (!batch.contains(kAction)) return batch;

  std::vector<float> noise;
  for (const uint64_t seed : seeds) {
    RandomStream random(seed);
    for (int i = 0; i < settings_.latent_dim(); ++i) {
      noise.push_back(static_cast<float>(random.Normal()));
    }
  }
  batch[kStyleNoise] = at::tensor(noise).view({-1, settings_.latent_dim()});
  return batch;
}

std::vector<at::Tensor> Policy::LossCounts(const Batch& batch) const {
  const at::Tensor entries = (~UnknownActions(batch)).flatten(1).sum(1);
  if (!settings_.use_vae()) return {entries};
  return {entries, at::ones_like(entries)};
}

std::vector<at::Tensor> Policy::LossSums(const Batch& batch) const {
  const auto l1_sum = [&](const at::Tensor& style) {
    return (Decode(batch, style) - batch.at(kAction))
        .abs()
        .masked_fill(UnknownActions(batch), 0)
        .flatten(1)
        .sum(1);
  };
  if (!settings_.use_vae()) return {l1_sum(NeutralStyle(batch))};
  const auto [mean, log_variance] = EncodeStyle(batch);
  return {l1_sum(mean + (log_variance / 2).exp() * batch.at(kStyleNoise)),
          (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2};
}

at::Tensor Policy::PredictNormalized(const Batch& batch) const {
  return Decode(batch, NeutralStyle(batch));
}

Execution Policy::execution() const {
  if (!settings_.has_temporal_ensemble_coeff())
    return {settings_.n_action_steps()};
  return {1, settings_.temporal_ensemble_coeff()};
}

Policy::Gaussian Policy::EncodeStyle(const Batch& batch) const {
  const at::Tensor& padding = batch.at(PaddingKey(kAction));
  std::vector<at::Tensor> parts = {
      style_query_->Values().expand({padding.size(0), 1, -1})};
  for (const VectorInput& input : style_inputs_) {
    parts.push_back(input.projection->Forward(batch.at(input.feature)));
  }
  const at::Tensor tokens = at::cat(parts, 1);
  const at::Tensor visible =
      at::constant_pad_nd(~padding, {tokens.size(1) - padding.size(1), 0}, 1);
  const at::Tensor summary =
      style_encoder_->Forward({tokens, style_positions_[0], visible})
          .select(1, 0);
  const auto halves = style_head_->Forward(summary).to(at::kFloat).chunk(2, 1);
  return {halves[0], halves[1]};
}

at::Tensor Policy::NeutralStyle(const Batch& batch) const {
  return at::zeros({batch.at(kDatasetKey).size(0), settings_.latent_dim()},
                   queries_->Values().options());
}

Sequence Policy::Observe(const Batch& batch, const at::Tensor& style) const {
  std::vector<at::Tensor> tokens = {
      style_projection_->Forward(style).unsqueeze(1)};
  std::vector<at::Tensor> positions = {input_positions_->Values()};
  for (const VectorInput& input : inputs_) {
    tokens.push_back(input.projection->Forward(batch.at(input.feature)));
  }
  std::vector<at::Tensor> absent = {at::zeros(
      {style.size(0), std::ssize(tokens)}, style.options().dtype(at::kBool))};
  nn::Tensors maps;
  for (const std::string& camera : cameras_)
    maps.push_back(NormalizeImages(batch.at(camera)));
  if (!maps.empty()) maps = backbone_->Forward(std::move(maps));
  for (size_t i = 0; i < cameras_.size(); ++i) {
    const at::Tensor map = image_projection_->Forward(maps[i]);
    tokens.push_back(map.permute({0, 2, 3, 1}).flatten(1, 2));
    positions.push_back(
        nn::GridCodes(map.size(2), map.size(3), map.size(1), map.device()));
    absent.push_back(batch.at(AbsentKey(cameras_[i]))
                         .unsqueeze(1)
                         .expand({-1, tokens.back().size(1)}));
  }
  // Under autocast too, the residual stream is in fp32.
  Sequence sequence = {at::cat(tokens, 1).to(at::kFloat), at::cat(positions)};
  if (lacks_cameras_) sequence.visible = ~at::cat(absent, 1);
  sequence.tokens = encoder_->Forward(sequence);
  return sequence;
}

at::Tensor Policy::Decode(const Batch& batch, const at::Tensor& style) const {
  const Sequence memory = Observe(batch, style);
  const at::Tensor queries = queries_->Values();
  const at::Tensor blank = at::zeros(
      {style.size(0), queries.size(0), queries.size(1)}, queries.options());
  return action_head_->Forward(decoder_->Forward({blank, queries}, memory));
}

}  // namespace vla::act

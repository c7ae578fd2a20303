#include "worker/models/lingbot/policy.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "worker/models/normalizer.h"

namespace vla::lingbot {
namespace {

using two_towers::kSeen;

nn::Tower::Shape SharedShape(const Settings& settings) {
  const nn::DecoderShape decoder =
      qwen::DecoderShapeOf(settings.decoder(), settings.vocab_size());
  return {.layers = decoder.layers,
          .attention = decoder.attention,
          .mlp_width = decoder.mlp_width,
          .norm_epsilon = decoder.norm_epsilon,
          .rotary_base = decoder.rotary_base,
          .deviation = decoder.deviation,
          .head_norms = settings.norm_qkv()};
}

nn::Tower::Shape VlmShape(const Settings& settings) {
  nn::Tower::Shape shape = SharedShape(settings);
  shape.insulated = settings.use_ki();
  return shape;
}

nn::Conditioning ConditioningOf(const Settings& settings) {
  if (settings.split_gate_liner()) return nn::Conditioning::kSplitGate;
  if (settings.nosplit_gate_liner()) return nn::Conditioning::kJointGate;
  return settings.adanorm_time() ? nn::Conditioning::kScaleAndShift
                                 : nn::Conditioning::kNone;
}

nn::Tower::Shape ExpertShape(const Settings& settings) {
  nn::Tower::Shape shape = SharedShape(settings);
  shape.attention.width = settings.expert().hidden_size();
  shape.mlp_width = settings.expert().intermediate_size();
  shape.conditioning = ConditioningOf(settings);
  if (settings.final_norm_adanorm())
    shape.output_conditioning = shape.conditioning;
  return shape;
}

// [n], from a value for each picture that has the teacher's features.
at::Tensor SumOverTaught(const Batch& batch, const at::Tensor& values) {
  const at::Tensor& seen = batch.at(kSeen);
  return values.new_zeros({seen.numel()})
      .index_copy(0, batch.at(kTeacherSlots), values)
      .view_as(seen)
      .sum(1);
}

}  // namespace

Policy::Policy(Settings settings, qwen::Chat chat, double lr,
               const v1::DataProfile& data)
    : two_towers::Policy(
          {.action_steps = settings.n_action_steps(),
           .euler_steps = settings.num_steps(),
           .absolute_error = settings.loss_type() == Settings::L1_FM},
          data),
      settings_(std::move(settings)),
      chat_(std::move(chat)),
      lr_(lr) {
  const v1::QwenDecoder& decoder = settings_.decoder();
  const double deviation = decoder.initializer_range();
  const int64_t expert_width = settings_.expert().hidden_size();
  vision_ =
      Add<nn::QwenVision>(absl::StrCat(kVlm, "visual"),
                          qwen::VisionShapeOf(settings_.vision(), decoder));
  embedding_ = Add<nn::Embedding>(absl::StrCat(kVlm, "model.embed_tokens"),
                                  settings_.vocab_size(), decoder.hidden_size(),
                                  nn::Normal(deviation));
  // Whatever feeds a tower is registered before it, as nn::Block asks.
  if (settings_.has_align_params()) {
    depth_table_ = AddParameter(
        kDepthQueries,
        {settings_.align_params().num_backbone_tokens(), decoder.hidden_size()},
        nn::Normal(1));
  }
  Parts parts;
  parts.vlm = Add<nn::Tower>(absl::StrCat(kVlm, "model"), VlmShape(settings_));
  if (settings_.enable_expert_vision()) {
    const Settings::ExpertVision& vit = settings_.expert_vision();
    const int64_t width = vit.hidden_size();
    encoder_ = Add<nn::Dino>(
        kExpertVision,
        nn::Dino::Shape{vit.depth(), width, vit.intermediate_size(),
                        vit.num_heads(), vit.patch_size(),
                        vit.n_storage_tokens(), deviation});
    const auto add = [&](int number, int64_t inputs, int64_t outputs) {
      return Add<nn::Linear>(absl::StrCat(kExpertVision, "_mlp.", number),
                             inputs, outputs, nn::Normal(deviation),
                             nn::Constant(0));
    };
    encoder_input_ = add(0, width, 2 * width);
    encoder_output_ = add(2, 2 * width, expert_width);
  }
  parts.head = Add<FlowHead>(
      "model",
      FlowHead::Shape{settings_.max_state_dim(), settings_.max_action_dim(),
                      expert_width, settings_.separate_time_proj(), deviation});
  parts.expert =
      Add<nn::Tower>(absl::StrCat(kExpert, "model"), ExpertShape(settings_));
  Connect(parts);
  if (settings_.has_align_params()) depth_ = Add<DepthHead>("model", settings_);
}

bool Policy::IsReachedInVlm(std::string_view name) const {
  const bool taught = HasDepthLoss(settings_);
  if (name.starts_with("visual."))
    return !settings_.cameras().empty() && (taught || !settings_.use_ki());
  if (!settings_.use_ki())
    return taught ||
           parts().vlm->ShapesMemory(absl::StripPrefix(name, "model."));
  return taught &&
         std::ranges::none_of(
             std::array{".input_layernorm.", ".q_", ".k_", ".v_",
                        "embed_tokens"},
             [&](const char* part) { return absl::StrContains(name, part); });
}

bool Policy::IsReached(std::string_view name) const {
  if (absl::ConsumePrefix(&name, kVlm)) return IsReachedInVlm(name);
  if (name.starts_with(kDepthHead)) return HasDepthLoss(settings_);
  if (name == kDepthQueries)
    return HasDepthLoss(settings_) || !settings_.use_ki();
  if (name == "model.state_proj.weight")
    return FindFeature(data(), kState) != nullptr;
  // No branch follows the last norm.
  return !name.starts_with(absl::StrCat(kExpert, "model.norm.gate."));
}

v1::OptimizerSettings::Group Policy::GroupOf(
    const nn::Weight& parameter) const {
  const std::string& name = parameter.name;
  v1::OptimizerSettings::Group group;
  // What no loss reaches would only decay, and take the optimizer's memory.
  group.set_frozen(!IsReached(name) ||
                   (settings_.train_expert_only() && name.starts_with(kVlm)) ||
                   (settings_.freeze_vision_encoder() &&
                    name.starts_with(absl::StrCat(kVlm, "visual."))));
  if (name == kDepthQueries || name.starts_with(kDepthHead))
    group.set_lr(settings_.align_params().lr_factor() * lr_);
  return group;
}

Batch Policy::Arrange(Samples samples, std::span<const uint64_t> seeds) const {
  return MakeBatch(settings_, chat_, samples, seeds);
}

int64_t Policy::PictureTokens() const {
  return TokensAcross(settings_) * TokensAcross(settings_);
}

int64_t Policy::QueryTokens() const {
  return depth_ ? settings_.align_params().num_task_tokens() : 0;
}

Policy::Stretch Policy::EmbedPrefix(const Batch& batch) const {
  const at::Tensor& pictures = batch.at(two_towers::kPictures);
  const at::Tensor words = embedding_->Rows(batch.at(two_towers::kIds));
  const at::Tensor seen = pictures.size(0) > 0
                              ? vision_->Forward({&pictures, 1})
                              : words.new_zeros({0, words.size(2)});
  std::vector<at::Tensor> tokens = {two_towers::PlacePictures(
      batch, seen.unflatten(0, {pictures.size(0), PictureTokens()}))};
  if (depth_) {
    tokens.push_back(depth_table_.unflatten(0, {QueryTokens(), -1})
                         .mean(1)
                         .repeat({words.size(0), settings_.cameras_size(), 1}));
  }
  tokens.push_back(words);
  return {at::cat(tokens, 1),
          at::cat({two_towers::SeenTokens(batch, PictureTokens()),
                   two_towers::SeenTokens(batch, QueryTokens()),
                   batch.at(two_towers::kWords)},
                  1)};
}

at::Tensor Policy::VisibleInPrefix(const at::Tensor& valid) const {
  if (!depth_ && !settings_.vlm_causal()) return valid.unsqueeze(1);
  const int64_t length = valid.size(1);
  at::Tensor allowed = valid.new_ones({length, length});
  if (settings_.vlm_causal()) allowed.tril_();
  if (depth_) {
    // A camera's queries see its picture and one another, and only they do.
    const int64_t first = settings_.cameras_size() * PictureTokens();
    const int64_t all = settings_.cameras_size() * QueryTokens();
    allowed.narrow(0, first, all).zero_();
    allowed.narrow(1, first, all).zero_();
    for (int i = 0; i < settings_.cameras_size(); ++i) {
      const int64_t own = first + i * QueryTokens();
      const at::Tensor rows = allowed.narrow(0, own, QueryTokens());
      rows.narrow(1, i * PictureTokens(), PictureTokens()).fill_(true);
      rows.narrow(1, own, QueryTokens()).fill_(true);
    }
  }
  // An absent token sees itself, for some kernels give NaN if it sees nothing.
  return (allowed & valid.unsqueeze(1)) | at::eye(length, valid.options());
}

std::vector<Policy::Stretch> Policy::EmbedForExpert(const Batch& batch) const {
  std::vector<Stretch> stretches = two_towers::Policy::EmbedForExpert(batch);
  if (!encoder_) return stretches;
  const at::Tensor& pictures = batch.at(two_towers::kPictures);
  const at::Tensor tokens =
      pictures.size(0) > 0
          ? encoder_output_->Forward(at::gelu(encoder_input_->Forward(
                encoder_->Forward(NormalizeImages(pictures)))))
          : batch.at(kState).new_zeros({0, settings_.expert().hidden_size()});
  stretches.insert(
      stretches.begin(),
      {two_towers::PlacePictures(batch, tokens.unsqueeze(1)), batch.at(kSeen)});
  return stretches;
}

at::Tensor Policy::DepthErrors(const Batch& batch,
                               const at::Tensor& outputs) const {
  const at::Tensor& teacher = batch.at(kTeacher);
  if (teacher.size(0) == 0) return teacher.new_zeros({outputs.size(0)});
  const int64_t cameras = settings_.cameras_size();
  const auto of_taught = [&](int64_t first, int64_t tokens) {
    return outputs.narrow(1, first, cameras * tokens)
        .reshape({-1, tokens, outputs.size(2)})
        .index_select(0, batch.at(kTeacherSlots));
  };
  const at::Tensor predicted = depth_->Forward(
      depth_table_,
      at::cat({of_taught(0, PictureTokens()),
               of_taught(cameras * PictureTokens(), QueryTokens())},
              1));
  return SumOverTaught(
      batch,
      at::smooth_l1_loss(predicted, teacher, at::Reduction::None).sum({1, 2}));
}

std::vector<LossTerm> Policy::LossTerms() const {
  std::vector<LossTerm> terms = two_towers::Policy::LossTerms();
  if (HasDepthLoss(settings_)) {
    terms.insert(terms.begin() + 1,
                 {"depth_loss", settings_.align_params().depth_loss_weight()});
  }
  return terms;
}

std::vector<at::Tensor> Policy::LossCounts(const Batch& batch) const {
  std::vector<at::Tensor> counts = two_towers::Policy::LossCounts(batch);
  if (HasDepthLoss(settings_)) {
    const at::Tensor& teacher = batch.at(kTeacher);
    counts.insert(
        counts.begin() + 1,
        SumOverTaught(batch, at::full_like(batch.at(kTeacherSlots),
                                           teacher.size(1) * teacher.size(2))));
  }
  return counts;
}

std::vector<at::Tensor> Policy::LossSums(const Batch& batch) const {
  const bool taught = HasDepthLoss(settings_);
  at::Tensor outputs;
  std::vector<at::Tensor> sums = FlowSums(batch, taught ? &outputs : nullptr);
  if (taught) sums.insert(sums.begin() + 1, DepthErrors(batch, outputs));
  return sums;
}

}  // namespace vla::lingbot

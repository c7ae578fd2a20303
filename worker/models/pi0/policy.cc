#include "worker/models/pi0/policy.h"

#include <cmath>
#include <utility>

#include "absl/strings/strip.h"
#include "worker/models/pi0/inputs.h"
#include "worker/models/sources.h"

namespace vla::pi0 {
namespace {

double DeviationAt(int width) { return 1 / std::sqrt(width); }

nn::Tower::Shape GemmaShape(const v1::GemmaSizes& gemma, int width,
                            int mlp_width, nn::Conditioning conditioning) {
  return {.layers = gemma.num_hidden_layers(),
          .attention = {width, gemma.num_attention_heads(),
                        gemma.num_key_value_heads(), gemma.head_dim(),
                        /*biases=*/false},
          .mlp_width = mlp_width,
          .norm_epsilon = gemma.rms_norm_eps(),
          .rotary_base = gemma.rope_theta(),
          .deviation = DeviationAt(width),
          .activation = nn::Activation::kTanhGelu,
          .conditioning = conditioning,
          .output_conditioning = conditioning};
}

}  // namespace

Policy::Policy(Settings settings, bool pi05, const nn::SiglipShape& vision,
               Tokenizer tokenizer, const v1::DataProfile& data)
    : two_towers::Policy(
          {settings.n_action_steps(), settings.num_inference_steps()}, data),
      settings_(std::move(settings)),
      pi05_(pi05),
      tokenizer_(std::move(tokenizer)) {
  const v1::GemmaSizes& gemma = settings_.decoder();
  const Settings::Expert& expert = settings_.expert();
  const int width = gemma.hidden_size();
  vision_ = Add<nn::SiglipVision>(absl::StrCat(kVision, "vision_model"), vision,
                                  settings_.patch_size(),
                                  settings_.image_resolution());
  projector_ =
      Add<nn::Linear>(absl::StrCat(kProjector, "linear"), vision.width, width);
  embedding_ = Add<nn::Embedding>(absl::StrCat(kGemma, "embed_tokens"),
                                  gemma.vocab_size(), width,
                                  nn::Normal(DeviationAt(width)));
  // A braced list keeps the order, in which they are registered.
  Connect(
      {.vlm = Add<nn::Tower>(std::string(absl::StripSuffix(kGemma, ".")),
                             GemmaShape(gemma, width, gemma.intermediate_size(),
                                        nn::Conditioning::kCentered)),
       .head = Add<FlowHead>(
           "model",
           FlowHead::Shape{.state_width = settings_.max_state_dim(),
                           .action_width = settings_.max_action_dim(),
                           .width = expert.hidden_size(),
                           .separate_time = pi05,
                           .deviation = DeviationAt(expert.hidden_size()),
                           .time_type = at::kDouble}),
       .expert = Add<nn::Tower>(
           absl::StrCat(kExpert, "model"),
           GemmaShape(gemma, expert.hidden_size(), expert.intermediate_size(),
                      pi05 ? nn::Conditioning::kDenseGate
                           : nn::Conditioning::kCentered))});
}

bool Policy::IsReached(std::string_view name) const {
  if (name.starts_with(kVision) || name.starts_with(kProjector))
    return !settings_.cameras().empty();
  if (absl::ConsumePrefix(&name, kGemma))
    return parts().vlm->ShapesMemory(name);
  return name != "model.state_proj.weight" ||
         FindFeature(data(), kState) != nullptr;
}

v1::OptimizerSettings::Group Policy::GroupOf(
    const nn::Weight& parameter) const {
  const std::string& name = parameter.name;
  v1::OptimizerSettings::Group group;
  group.set_frozen(
      !IsReached(name) ||
      (settings_.train_expert_only() && name.starts_with(kPaliGemma)) ||
      (settings_.freeze_vision_encoder() && name.starts_with(kVision)));
  return group;
}

std::vector<float> Policy::OwnState(const Samples& samples, int64_t i) const {
  const v1::Feature* own = FindFeature(
      data().datasets(static_cast<int>(samples.datasets[i])), kState);
  if (own == nullptr) return {};
  const auto states = samples.tensors.at(kState).accessor<float, 3>();
  std::vector<float> state(own->vector().width());
  for (int j = 0; j < own->vector().width(); ++j)
    state[j] = states[i][0][SlotOf(own->vector(), j)];
  return state;
}

std::vector<int64_t> Policy::Encode(const std::string& prompt) const {
  std::vector<int64_t> ids = tokenizer_.leading_tokens();
  std::ranges::copy(EncodeLeniently(tokenizer_, prompt),
                    std::back_inserter(ids));
  std::ranges::copy(tokenizer_.trailing_tokens(), std::back_inserter(ids));
  // <image> has no row, and a file may let text spell it.
  std::erase_if(
      ids, [&](int64_t id) { return id >= settings_.decoder().vocab_size(); });
  return ids;
}

Batch Policy::Arrange(Samples samples, std::span<const uint64_t> seeds) const {
  const auto prompt = [&](int64_t i, const std::string& task) {
    return Encode(pi05_ ? Pi05Prompt(task, OwnState(samples, i))
                        : Pi0Prompt(task));
  };
  const auto draw_time = [&](RandomStream& random) {
    return settings_.time_sampling_offset() +
           settings_.time_sampling_scale() *
               std::pow(random.Uniform(),
                        1 / settings_.time_sampling_beta_alpha());
  };
  return two_towers::MakeBatch(
      {.cameras = {settings_.cameras().begin(), settings_.cameras().end()},
       .fit_pictures = nullptr,
       .prompt = prompt,
       .max_prompt_length = settings_.tokenizer_max_length(),
       .draw_time = draw_time,
       .draws = settings_.noise_draws(),
       .horizon = settings_.chunk_size(),
       .state_width = settings_.max_state_dim(),
       .action_width = settings_.max_action_dim(),
       .mask_padding = settings_.mask_padded_actions()},
      samples, seeds);
}

Policy::Stretch Policy::EmbedPrefix(const Batch& batch) const {
  const int64_t width = settings_.decoder().hidden_size();
  const int64_t side = settings_.image_resolution();
  const int64_t across = side / settings_.patch_size();
  const at::Tensor& slots = batch.at(two_towers::kPictureSlots);
  const at::Tensor seen =
      slots.size(0) > 0
          ? projector_->Forward(vision_->Forward(FitPictures(batch, side)))
          : slots.new_zeros({0, across * across, width}, at::kFloat);
  const at::Tensor words =
      embedding_->Rows(batch.at(two_towers::kIds)) * std::sqrt(width);
  return {at::cat({two_towers::PlacePictures(batch, seen), words}, 1),
          at::cat({two_towers::SeenTokens(batch, across * across),
                   batch.at(two_towers::kWords)},
                  1)};
}

}  // namespace vla::pi0

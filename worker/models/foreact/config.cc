#include "worker/models/foreact/config.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/message_differencer.h"
#include "worker/models/foreact/transformer.h"
#include "worker/models/hf_config.h"
#include "worker/models/sources.h"

namespace vla::foreact {
namespace {

using hf::CheckMultiple;

constexpr char kReleased[] = R"(
    views { name: "primary" size: [480, 640] }
    system_prompt: "" max_input_text_tokens: 256 flow_shift: 3
    text_encoder { vocab_size: 256000 hidden_size: 2304 intermediate_size: 9216
      num_hidden_layers: 26 num_attention_heads: 8 num_key_value_heads: 4
      head_dim: 256 rms_norm_eps: 1e-6 rope_theta: 10000 }
    gemma2 { query_pre_attn_scalar: 256 sliding_window: 4096 soft_capping: false
      attn_logit_softcapping: 50 final_logit_softcapping: 30 }
    vae { latent_channels: 32 residual_stages: 3 attention_head_dim: 32
      encoder_block_out_channels: [128, 256, 512, 512, 1024, 1024]
      decoder_block_out_channels: [128, 256, 512, 512, 1024, 1024]
      encoder_layers_per_block: [2, 2, 2, 3, 3, 3]
      decoder_layers_per_block: [3, 3, 3, 3, 3, 3] scaling_factor: 0.41407 }
    transformer { num_layers: 20 num_attention_heads: 70 attention_head_dim: 32
      num_cross_attention_heads: 20 mlp_ratio: 2.5 norm_eps: 1e-6 })";

absl::Status CheckStages(const Settings::Autoencoder& vae) {
  const auto& down = vae.encoder_block_out_channels();
  const auto& up = vae.decoder_block_out_channels();
  const int stages = down.size();
  if (up.size() != stages || vae.encoder_layers_per_block_size() != stages ||
      vae.decoder_layers_per_block_size() != stages) {
    return absl::InvalidArgumentError(
        absl::StrCat("encoder_block_out_channels has ", stages,
                     " stages; give as many in encoder_layers_per_block and "
                     "the decoder's two lists"));
  }
  absl::Status status;
  for (const auto* widths : {&down, &up}) {
    const std::string key = widths == &down ? "encoder_block_out_channels"
                                            : "decoder_block_out_channels";
    for (int i = 0; i < stages; ++i) {
      const std::string stage = absl::StrCat(key, ".", i);
      const int width = widths->Get(i);
      if (i >= vae.residual_stages())
        status.Update(CheckMultiple(stage, width, "attention_head_dim",
                                    vae.attention_head_dim()));
      status.Update(i + 1 < stages
                        ? CheckMultiple("four times " + stage, 4 * width,
                                        "the next stage", widths->Get(i + 1))
                        : CheckMultiple(stage, width, "latent_channels",
                                        vae.latent_channels()));
    }
  }
  return status;
}

absl::Status CheckFlow(const Settings& settings) {
  if (settings.caption_dropout() + settings.image_dropout() +
          settings.joint_dropout() >
      1 + 1e-9) {
    return absl::InvalidArgumentError(
        "caption_dropout, image_dropout and joint_dropout add up to more than "
        "1; lower them");
  }
  const v1::GemmaSizes& gemma = settings.text_encoder();
  VLA_RETURN_IF_ERROR(CheckMultiple(
      "text_encoder.num_attention_heads", gemma.num_attention_heads(),
      "num_key_value_heads", gemma.num_key_value_heads()));
  return CheckMultiple("transformer.num_attention_heads * attention_head_dim",
                       static_cast<int>(WidthOf(settings.transformer())),
                       "num_cross_attention_heads",
                       settings.transformer().num_cross_attention_heads());
}

absl::Status RefuseIdleKeys(const Settings& given, const Settings& settings) {
  if (given.gemma2().has_attn_logit_softcapping() &&
      !settings.gemma2().soft_capping()) {
    return absl::InvalidArgumentError(
        "gemma2.attn_logit_softcapping has no effect while gemma2.soft_capping "
        "is off; set that, or remove this");
  }
  for (const std::string& part : given.modules_to_freeze()) {
    for (const std::string& whole : given.modules_to_unfreeze()) {
      if (part == whole || !IsWithin(part, whole)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "modules_to_freeze: ", Quoted(part), " has no effect, since ",
          Quoted(whole),
          " is unfrozen afterwards; unfreeze only its other parts"));
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseFlowKeys(const Settings& given) {
  const std::set<std::string_view> kept = {
      "objective",          "views", "vae", "vae_id", "modules_to_freeze",
      "modules_to_unfreeze"};
  google::protobuf::util::MessageDifferencer differencer;
  differencer.set_message_field_comparison(
      google::protobuf::util::MessageDifferencer::EQUIVALENT);
  for (int i = 0; i < Settings::descriptor()->field_count(); ++i) {
    const auto* field = Settings::descriptor()->field(i);
    if (kept.contains(field->name()) ||
        differencer.CompareWithFields(given, Settings(), {field}, {field}))
      continue;
    return absl::InvalidArgumentError(absl::StrCat(
        field->name(),
        " has no effect while objective is autoencoder; remove it"));
  }
  return absl::OkStatus();
}

}  // namespace

Settings ReleasedSettings() {
  Settings settings;
  TORCH_CHECK(
      google::protobuf::TextFormat::ParseFromString(kReleased, &settings));
  return settings;
}

void Overlay(const Settings& top, Settings& base) {
  const auto clear_lists = [](const google::protobuf::Message& from,
                              google::protobuf::Message& to) {
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    from.GetReflection()->ListFields(from, &fields);
    for (const auto* field : fields) {
      if (field->is_repeated()) to.GetReflection()->ClearField(&to, field);
    }
  };
  clear_lists(top, base);
  clear_lists(top.vae(), *base.mutable_vae());
  base.MergeFrom(top);
}

absl::StatusOr<std::vector<Settings::View>> ChooseViews(
    const Settings& given, const v1::DataProfile& offered) {
  Settings settings = ReleasedSettings();
  Overlay(given, settings);
  std::vector<Settings::View> views(settings.views().begin(),
                                    settings.views().end());
  std::vector<std::string> free;
  for (const v1::Feature& feature : offered.features()) {
    if (feature.has_camera()) free.push_back(feature.name());
  }
  const std::string all = Printable(absl::StrJoin(free, ", "));
  const auto refuse = [&](const Settings::View& view, std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(
        "model.foreact.views.",
        std::ranges::find(views, view.name(), &Settings::View::name) -
            views.begin(),
        why));
  };
  for (const Settings::View& view : views) {
    if (std::ranges::count(views, view.name(), &Settings::View::name) > 1)
      return refuse(view, ".name: another view has it too; rename one");
    if (view.has_key() && std::erase(free, view.key()) == 0) {
      return refuse(
          view,
          absl::StrCat(
              ".key: ", Quoted(view.key()),
              " is another view's, or is no camera of the data, which has [",
              all, "]"));
    }
  }
  for (const bool by_name : {true, false}) {
    for (Settings::View& view : views) {
      const auto found =
          std::ranges::find_if(free, [&](const std::string& key) {
            return !by_name || ("." + key).ends_with("." + view.name());
          });
      if (view.has_key() || (by_name && found == free.end())) continue;
      if (found == free.end())
        return refuse(view, absl::StrCat(": no camera is left for it among [",
                                         all, "]; remove it"));
      view.set_key(*found);
      free.erase(found);
    }
  }
  return views;
}

absl::StatusOr<Settings> Complete(const v1::Job& job,
                                  const v1::DataProfile& data,
                                  const Settings& inherited) {
  const Settings& given = job.model().foreact();
  Settings chosen = inherited;
  Overlay(given, chosen);
  Settings::Autoencoder& vae = *chosen.mutable_vae();
  if (vae.decoder_block_out_channels().empty())
    *vae.mutable_decoder_block_out_channels() =
        vae.encoder_block_out_channels();
  if (vae.decoder_layers_per_block().empty())
    *vae.mutable_decoder_layers_per_block() = vae.encoder_layers_per_block();
  Settings settings = ReleasedSettings();
  Overlay(chosen, settings);
  if (!chosen.gemma2().has_query_pre_attn_scalar())
    settings.mutable_gemma2()->set_query_pre_attn_scalar(
        settings.text_encoder().head_dim());

  settings.clear_views();
  for (const v1::Feature& feature : data.features()) {
    if (!feature.has_camera()) continue;
    Settings::View& view = *settings.add_views();
    view.set_name(feature.camera().view());
    view.set_key(feature.name());
    *view.mutable_size() = feature.camera().resized();
  }
  VLA_RETURN_IF_ERROR(
      WithContext(CheckStages(settings.vae()), "model.foreact.vae"));
  VLA_RETURN_IF_ERROR(
      WithContext(RefuseIdleKeys(given, settings), "model.foreact"));
  VLA_RETURN_IF_ERROR(WithContext(given.objective() == Settings::FLOW
                                      ? CheckFlow(settings)
                                      : RefuseFlowKeys(given),
                                  "model.foreact"));
  return settings;
}

absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const v1::DataProfile& data,
                                            const Assets& assets) {
  Settings stored;
  VLA_RETURN_IF_ERROR(ReadAsset(assets, kSettingsFile, stored));
  return Complete(job, data, stored);
}

void ForgetPaths(Settings& settings) {
  settings.clear_tokenizer_path();
  settings.clear_mllm_id();
  settings.clear_diffusion_model_id();
  settings.clear_vae_id();
}

bool IsWithin(std::string_view name, std::string_view module) {
  return absl::ConsumePrefix(&name, module) && (name.empty() || name[0] == '.');
}

bool IsFrozen(const Settings& settings, std::string_view parameter) {
  const auto holds = [&](const std::string& module) {
    return IsWithin(parameter, module);
  };
  // It moves all of a query's scores alike, so its gradient is only rounding.
  if (parameter.ends_with("attn2.to_k.bias")) return true;
  if (std::ranges::any_of(settings.modules_to_unfreeze(), holds)) return false;
  return std::ranges::any_of(settings.modules_to_freeze(), holds) ||
         (settings.objective() == Settings::FLOW &&
          (holds(kAutoencoder) || holds(kTextEncoder)));
}

bool Reconstructs(const Settings& settings) {
  return settings.objective() == Settings::AUTOENCODER ||
         std::ranges::any_of(
             settings.modules_to_unfreeze(), [](const std::string& module) {
               return module == kAutoencoder || IsWithin(module, "vae.decoder");
             });
}

absl::Status CheckModuleNames(const Settings& settings,
                              const nn::Module& model) {
  const std::vector<nn::Weight> weights = model.Weights();
  for (const auto& [key, modules] :
       {std::pair("modules_to_freeze", &settings.modules_to_freeze()),
        std::pair("modules_to_unfreeze", &settings.modules_to_unfreeze())}) {
    for (const std::string& module : *modules) {
      std::set<std::string> known;
      bool found = false;
      for (const nn::Weight& weight : weights) {
        found |= IsWithin(weight.name, module);
        known.insert(weight.name.substr(
            0, weight.name.find('.', weight.name.find('.') + 1)));
      }
      if (found) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "model.foreact.", key, ": the model has no ", Quoted(module),
          "; its modules start with ", absl::StrJoin(known, ", ")));
    }
  }
  return absl::OkStatus();
}

nn::DecoderShape TextEncoderShape(const Settings& settings) {
  const v1::GemmaSizes& sizes = settings.text_encoder();
  const v1::Gemma2Settings& extra = settings.gemma2();
  nn::Scoring scoring = {.scale = 1 / std::sqrt(extra.query_pre_attn_scalar())};
  if (extra.soft_capping()) scoring.cap = extra.attn_logit_softcapping();
  return {.vocabulary = sizes.vocab_size(),
          .layers = sizes.num_hidden_layers(),
          .attention = {sizes.hidden_size(), sizes.num_attention_heads(),
                        sizes.num_key_value_heads(), sizes.head_dim(),
                        /*biases=*/false},
          .mlp_width = sizes.intermediate_size(),
          .norm_epsilon = sizes.rms_norm_eps(),
          .rotary_base = sizes.rope_theta(),
          .rotary_sections = {sizes.head_dim() / 2},
          // Fresh embeddings then come out at the size of a fresh branch.
          .deviation = 1 / std::sqrt(sizes.hidden_size()),
          .gemma2 = nn::DecoderShape::Gemma2{scoring, extra.sliding_window()}};
}

}  // namespace vla::foreact

#include "worker/models/foreact/part_configs.h"

#include <algorithm>

#include "worker/models/foreact/solver.h"
#include "worker/models/foreact/transformer.h"

namespace vla::foreact {
namespace {

using hf::Json;
using hf::Member;

// For each part, the keys that choose the variant that we have.
Json GemmaVariant(int layers) {
  Json types = Json::array();
  for (int i = 0; i < layers; ++i)
    types.push_back(i % 2 == 0 ? "sliding_attention" : "full_attention");
  return {{"model_type", "gemma2"},
          {"hidden_activation", "gelu_pytorch_tanh"},
          {"attention_bias", false},
          {"layer_types", types},
          {"rope_scaling", nullptr}};
}

Json AutoencoderVariant(const Settings::Autoencoder& vae) {
  Json types = Json::array();
  Json scales = Json::array();
  for (int i = 0; i < vae.encoder_block_out_channels_size(); ++i) {
    const bool attends = i >= vae.residual_stages();
    types.push_back(attends ? "EfficientViTBlock" : "ResBlock");
    scales.push_back(attends ? Json::array({5}) : Json::array());
  }
  return {{"_class_name", "AutoencoderDC"},
          {"in_channels", 3},
          {"encoder_block_types", types},
          {"decoder_block_types", types},
          {"encoder_qkv_multiscales", scales},
          {"decoder_qkv_multiscales", scales},
          {"downsample_block_type", "Conv"},
          {"upsample_block_type", "interpolate"},
          {"decoder_norm_types", "rms_norm"},
          {"decoder_act_fns", "silu"},
          {"encoder_out_shortcut", true},
          {"decoder_in_shortcut", true},
          {"decoder_conv_act_fn", "relu"}};
}

Json TransformerVariant() {
  return {{"_class_name", "SanaTransformer2DModel"},
          {"patch_size", 1},
          {"attention_bias", false},
          {"norm_elementwise_affine", false},
          {"interpolation_scale", nullptr},
          {"guidance_embeds", false},
          {"qk_norm", nullptr},
          {"timestep_scale", 1.0}};
}

Json SchedulerVariant() {
  return {{"algorithm_type", "dpmsolver++"},
          {"solver_order", 2},
          {"solver_type", "midpoint"},
          {"use_flow_sigmas", true},
          {"prediction_type", "flow_prediction"},
          {"num_train_timesteps", static_cast<int>(kTimeSteps)}};
}

absl::Status ExpectVariant(const Json& json, const Json& variant) {
  for (const auto& [key, value] : variant.items())
    VLA_RETURN_IF_ERROR(hf::ExpectIfGiven(json, key, value));
  return absl::OkStatus();
}

}  // namespace

Json TextEncoderJson(const Settings& settings) {
  Json json = GemmaVariant(settings.text_encoder().num_hidden_layers());
  json["architectures"] = {"Gemma2ForCausalLM"};
  json.update(hf::FieldsAsJson(settings.text_encoder()));
  json.update(hf::FieldsAsJson(settings.gemma2()));
  json.erase("soft_capping");
  json["query_pre_attn_scalar"] =
      std::lround(settings.gemma2().query_pre_attn_scalar());
  if (settings.gemma2().final_logit_softcapping() == 0)
    json["final_logit_softcapping"] = nullptr;
  return json;
}

Json AutoencoderJson(const Settings& settings) {
  Json json = AutoencoderVariant(settings.vae());
  json.update(hf::FieldsAsJson(settings.vae()));
  json.erase("residual_stages");
  return json;
}

Json TransformerJson(const Settings& settings) {
  const int64_t width = WidthOf(settings.transformer());
  Json json = TransformerVariant();
  json.update(hf::FieldsAsJson(settings.transformer()));
  json["in_channels"] = json["out_channels"] = settings.vae().latent_channels();
  json["caption_channels"] = settings.text_encoder().hidden_size();
  json["cross_attention_dim"] = width;
  json["cross_attention_head_dim"] =
      width / settings.transformer().num_cross_attention_heads();
  return json;
}

Json SchedulerJson(const Settings& settings) {
  Json json = SchedulerVariant();
  json["_class_name"] = "DPMSolverMultistepScheduler";
  json["flow_shift"] = settings.flow_shift();
  // Upstream's scheduler for training reads the same file.
  json["shift"] = settings.training_shift();
  return json;
}

absl::Status ReadTextEncoder(const Json& json, Settings& settings) {
  v1::GemmaSizes& sizes = *settings.mutable_text_encoder();
  VLA_RETURN_IF_ERROR(hf::ReadFields(json, sizes));
  VLA_RETURN_IF_ERROR(
      ExpectVariant(json, GemmaVariant(sizes.num_hidden_layers())));
  const Json& rotary = Member(json, "rope_parameters");
  VLA_RETURN_IF_ERROR(hf::ExpectIfGiven(rotary, "rope_type", "default"));
  VLA_RETURN_IF_ERROR(
      hf::ReadField(Member(rotary, "rope_theta"), "rope_theta", sizes));
  // Null turns it off.
  if (json.contains("final_logit_softcapping"))
    settings.mutable_gemma2()->set_final_logit_softcapping(0);
  return hf::ReadFields(json, *settings.mutable_gemma2());
}

absl::Status ReadAutoencoder(const Json& json, Settings& settings) {
  Settings::Autoencoder& vae = *settings.mutable_vae();
  VLA_RETURN_IF_ERROR(hf::ReadFields(json, vae));
  if (const Json& types = Member(json, "encoder_block_types"); types.is_array())
    vae.set_residual_stages(
        static_cast<int>(std::count(types.begin(), types.end(), "ResBlock")));
  return ExpectVariant(json, AutoencoderVariant(vae));
}

absl::Status ReadTransformer(const Json& json, Settings& settings) {
  VLA_RETURN_IF_ERROR(ExpectVariant(json, TransformerVariant()));
  return hf::ReadFields(json, *settings.mutable_transformer());
}

absl::Status ReadScheduler(const Json& json, Settings& settings) {
  VLA_RETURN_IF_ERROR(ExpectVariant(json, SchedulerVariant()));
  return hf::ReadField(Member(json, "flow_shift"), "flow_shift", settings);
}

}  // namespace vla::foreact

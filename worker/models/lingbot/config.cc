#include "worker/models/lingbot/config.h"

#include <array>
#include <vector>

#include "absl/strings/strip.h"
#include "common/base/json.h"
#include "worker/models/sources.h"
#include "worker/models/two_towers/batch.h"

namespace vla::lingbot {
namespace {

using hf::Json;
using hf::Member;
using hf::ReadField;

constexpr int kReleasedVectorWidth = 75;
constexpr std::array kRoboTwinCameras = {"observation.images.cam_high",
                                         "observation.images.cam_left_wrist",
                                         "observation.images.cam_right_wrist"};

template <typename... Parts>
absl::Status Require(bool holds, const Parts&... complaint) {
  return holds ? absl::OkStatus()
               : absl::InvalidArgumentError(absl::StrCat(complaint...));
}

// Those that upstream's config.json has under the same names.
absl::Status ReadSharedKeys(const Json& json, Settings& settings) {
  for (const char* key :
       {"num_steps", "max_state_dim", "max_action_dim", "tokenizer_max_length"})
    VLA_RETURN_IF_ERROR(ReadField(Member(json, key), key, settings));
  return absl::OkStatus();
}

int WidthOf(const v1::DataProfile& data, const char* name) {
  const v1::Feature* feature = FindFeature(data, name);
  return feature ? feature->vector().width() : 1;
}

Settings Defaults(const v1::Job& job, const v1::DataProfile& data) {
  const auto width = [&](const char* feature) {
    return job.pretrained().empty() ? WidthOf(data, feature)
                                    : kReleasedVectorWidth;
  };
  Settings settings;
  settings.set_n_action_steps(job.model().lingbot().chunk_size());
  settings.set_num_steps(10);
  settings.set_max_state_dim(width(kState));
  settings.set_max_action_dim(width(kAction));
  settings.set_img_size(224);
  settings.set_tokenizer_max_length(48);
  settings.mutable_expert()->set_hidden_size(768);
  settings.mutable_expert()->set_intermediate_size(2752);
  settings.set_adanorm_time(true);
  Settings::ExpertVision& vit = *settings.mutable_expert_vision();
  vit.set_depth(12);
  vit.set_hidden_size(768);
  vit.set_intermediate_size(3072);
  vit.set_num_heads(12);
  vit.set_patch_size(16);
  vit.set_n_storage_tokens(4);
  return settings;
}

absl::Status CompleteVlm(const Settings& given, const Settings& source,
                         Settings& settings) {
  VLA_RETURN_IF_ERROR(Require(given.decoder().mrope_section().empty() &&
                                  !given.decoder().has_tie_word_embeddings(),
                              "decoder: this model has positions of one axis "
                              "and no output head; remove "
                              "mrope_section and tie_word_embeddings"));
  v1::QwenDecoder inherited = source.decoder();
  inherited.clear_mrope_section();
  if (!inherited.has_rope_theta()) inherited.set_rope_theta(kRotaryBase);
  VLA_ASSIGN_OR_RETURN(
      *settings.mutable_decoder(),
      WithContext(qwen::Complete(given.decoder(), inherited), "decoder"));
  VLA_ASSIGN_OR_RETURN(
      *settings.mutable_vision(),
      WithContext(qwen::Complete(given.vision(), source.vision()), "vision"));
  return absl::OkStatus();
}

absl::Status OrderCameras(const v1::DataProfile& data, Settings& settings) {
  VLA_ASSIGN_OR_RETURN(
      const std::vector<std::string> cameras,
      two_towers::OrderCameras(
          data, {settings.cameras().begin(), settings.cameras().end()},
          {kRoboTwinCameras.begin(), kRoboTwinCameras.end()}));
  settings.mutable_cameras()->Assign(cameras.begin(), cameras.end());
  return absl::OkStatus();
}

absl::Status CheckVariants(const Settings& given, const Settings& settings) {
  absl::Status status =
      Require(!(settings.split_gate_liner() && settings.nosplit_gate_liner()),
              "split_gate_liner and nosplit_gate_liner exclude each other; set "
              "one to false");
  status.Update(Require(
      settings.adanorm_time() ||
          !(settings.split_gate_liner() || settings.nosplit_gate_liner() ||
            settings.final_norm_adanorm() || settings.separate_time_proj()),
      "split_gate_liner, nosplit_gate_liner, final_norm_adanorm and "
      "separate_time_proj need adanorm_time to be true"));
  status.Update(Require(
      settings.enable_expert_vision() ||
          (given.expert_vision().ByteSizeLong() == 0 &&
           !given.has_expert_vision_path()),
      "expert_vision and expert_vision_path need enable_expert_vision to be "
      "true"));
  status.Update(Require(
      !settings.cameras().empty() ||
          !(settings.enable_expert_vision() || settings.has_align_params()),
      "enable_expert_vision and align_params need a camera, and the data has "
      "none; remove them"));
  return status;
}

absl::Status CheckSizes(const Settings& settings, const v1::DataProfile& data) {
  absl::Status status = Require(settings.expert().hidden_size() % 2 == 0,
                                "expert.hidden_size must be even");
  const auto check_room = [&](const char* key, int room, const char* feature) {
    status.Update(Require(
        room >= WidthOf(data, feature), key, " is ", room, ", but ", feature,
        " has ", WidthOf(data, feature),
        " elements; raise it, and for pretrained weights set load_mode to "
        "incremental"));
  };
  check_room("max_state_dim", settings.max_state_dim(), kState);
  check_room("max_action_dim", settings.max_action_dim(), kAction);
  const auto check_side = [&](const char* what, int unit) {
    status.Update(Require(settings.img_size() % unit == 0,
                          "img_size must be a multiple of ", what, " (", unit,
                          "), not ", settings.img_size()));
  };
  check_side(
      "vision.patch_size * vision.spatial_merge_size",
      settings.vision().patch_size() * settings.vision().spatial_merge_size());
  if (!settings.enable_expert_vision()) return status;
  const Settings::ExpertVision& vit = settings.expert_vision();
  check_side("expert_vision.patch_size", vit.patch_size());
  status.Update(Require(vit.hidden_size() % (4 * vit.num_heads()) == 0,
                        "expert_vision.hidden_size must be a multiple of four "
                        "times its num_heads"));
  return status;
}

}  // namespace

std::string TeacherColumn(std::string_view camera) {
  return absl::StrCat("depth_features.",
                      absl::StripPrefix(camera, "observation.images."));
}

bool HasDepthLoss(const Settings& settings) {
  return settings.has_align_params() &&
         settings.align_params().depth_loss_weight() > 0;
}

int64_t TokensAcross(const Settings& settings) {
  return settings.img_size() / settings.vision().patch_size() /
         settings.vision().spatial_merge_size();
}

absl::StatusOr<Settings> ReadSettings(std::string_view text) {
  VLA_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(text));
  Settings settings;
  VLA_RETURN_IF_ERROR(ReadSharedKeys(json, settings));
  for (const char* key :
       {"img_size", "vocab_size", "adanorm_time", "split_gate_liner",
        "nosplit_gate_liner", "final_norm_adanorm", "separate_time_proj",
        "norm_qkv", "vlm_causal", "enable_expert_vision"})
    VLA_RETURN_IF_ERROR(ReadField(Member(json, key), key, settings));
  const auto read = [&](const char* key, google::protobuf::Message* section) {
    return WithContext(hf::ReadFields(Member(json, key), *section), key);
  };
  VLA_RETURN_IF_ERROR(read("decoder", settings.mutable_decoder()));
  VLA_RETURN_IF_ERROR(read("vision", settings.mutable_vision()));
  VLA_RETURN_IF_ERROR(read("expert", settings.mutable_expert()));
  VLA_RETURN_IF_ERROR(read("expert_vision", settings.mutable_expert_vision()));
  VLA_RETURN_IF_ERROR(
      ReadField(Member(Member(json, "align_params"), "lr_factor"), "lr_factor",
                *settings.mutable_align_params()));
  return settings;
}

absl::StatusOr<Settings> ReadConfig(std::string_view text) {
  VLA_ASSIGN_OR_RETURN(Json json, ParseJsonObject(text));
  Settings settings;
  if (Member(json, "type") == "pi0") {
    VLA_RETURN_IF_ERROR(ReadSharedKeys(json, settings));
    const Json& sides = Member(json, "resize_imgs_with_padding");
    if (sides.is_array() && sides.size() == 2 && sides[0] == sides[1])
      VLA_RETURN_IF_ERROR(ReadField(sides[0], "img_size", settings));
    return settings;
  }
  json = qwen::Flatten(std::move(json));
  VLA_RETURN_IF_ERROR(
      Require(Member(json, "model_type") == "qwen2_5_vl",
              "it is the configuration of neither LingBot-VLA nor Qwen2.5-VL; "
              "name the VLM's in model.lingbot.config_path"));
  VLA_ASSIGN_OR_RETURN(*settings.mutable_decoder(), qwen::ReadDecoder(json));
  // That base is for Qwen's positions of three axes.
  settings.mutable_decoder()->clear_rope_theta();
  VLA_ASSIGN_OR_RETURN(*settings.mutable_vision(), qwen::ReadVision(json));
  VLA_RETURN_IF_ERROR(
      ReadField(Member(json, "vocab_size"), "vocab_size", settings));
  return settings;
}

absl::StatusOr<Settings> Complete(const v1::Job& job,
                                  const v1::DataProfile& data,
                                  const Settings& source) {
  const Settings& given = job.model().lingbot();
  Settings settings = Defaults(job, data);
  settings.MergeFrom(source);
  settings.MergeFrom(given);
  if (!given.has_align_params()) settings.clear_align_params();
  if (!settings.enable_expert_vision()) settings.clear_expert_vision();
  absl::Status status = CompleteVlm(given, source, settings);
  if (status.ok()) status = OrderCameras(data, settings);
  if (status.ok()) status = CheckVariants(given, settings);
  if (status.ok()) status = CheckSizes(settings, data);
  VLA_RETURN_IF_ERROR(WithContext(status, "model.lingbot"));
  return settings;
}

absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const v1::DataProfile& data,
                                            const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(const std::string_view text,
                       FindAsset(assets, kSettingsFile));
  VLA_ASSIGN_OR_RETURN(const Settings stored,
                       WithContext(ReadSettings(text), kSettingsFile));
  return Complete(job, data, stored);
}

void ForgetPaths(Settings& settings) {
  settings.clear_config_path();
  settings.clear_tokenizer_path();
  settings.clear_expert_vision_path();
  settings.clear_norm_stats_file();
}

}  // namespace vla::lingbot

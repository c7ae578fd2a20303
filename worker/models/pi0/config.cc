#include "worker/models/pi0/config.h"

#include <algorithm>
#include <array>
#include <vector>

#include "common/base/json.h"
#include "worker/models/siglip_config.h"
#include "worker/models/sources.h"
#include "worker/models/two_towers/batch.h"

namespace vla::pi0 {
namespace {

using hf::Json;
using hf::Member;

constexpr int kReleasedVectorWidth = 32;
constexpr std::array kInheritedKeys = {"max_state_dim", "max_action_dim",
                                       "image_resolution", "patch_size",
                                       "tokenizer_max_length"};

struct Variant {
  const char* name;
  int hidden_size;
  int intermediate_size;
};
constexpr Variant kGemma2B = {"gemma_2b", 2048, 16384};
constexpr Variant kGemma300M = {"gemma_300m", 1024, 4096};

void SetSizes(const Variant& variant, Settings::Expert& expert) {
  expert.set_hidden_size(variant.hidden_size);
  expert.set_intermediate_size(variant.intermediate_size);
}

absl::Status ReadKey(const Json& json, const char* key, Settings& settings) {
  return hf::ReadField(Member(json, key), key, settings);
}

absl::Status ReadGemma(const Json& text, v1::GemmaSizes& sizes) {
  VLA_RETURN_IF_ERROR(hf::ExpectIfGiven(text, "model_type", "gemma"));
  VLA_RETURN_IF_ERROR(hf::ReadFields(text, sizes));
  // Its table has rows for <image> and to spare, which no prompt uses.
  sizes.clear_vocab_size();
  return hf::ReadField(Member(Member(text, "rope_parameters"), "rope_theta"),
                       "rope_theta", sizes);
}

absl::Status ReadSiglip(const Json& vision, Settings& settings) {
  VLA_RETURN_IF_ERROR(ReadSiglipSizes(vision, *settings.mutable_vision()));
  VLA_RETURN_IF_ERROR(ReadKey(vision, "patch_size", settings));
  return hf::ReadField(Member(vision, "image_size"), "image_resolution",
                       settings);
}

absl::Status ReadLeRobot(const v1::Job& job, const Json& json,
                         Settings& settings) {
  VLA_RETURN_IF_ERROR(hf::ExpectIfGiven(json, "min_period", 0.004));
  VLA_RETURN_IF_ERROR(hf::ExpectIfGiven(json, "max_period", 4));
  VLA_RETURN_IF_ERROR(
      hf::ExpectIfGiven(json, "paligemma_variant", kGemma2B.name));
  if (Member(json, "action_expert_variant") == kGemma2B.name)
    SetSizes(kGemma2B, *settings.mutable_expert());
  VLA_RETURN_IF_ERROR(ReadKey(json, "max_state_dim", settings));
  VLA_RETURN_IF_ERROR(ReadKey(json, "max_action_dim", settings));
  if (Member(json, "type") == TypeOf(job))
    VLA_RETURN_IF_ERROR(ReadKey(json, "tokenizer_max_length", settings));
  for (const auto& feature : Member(json, "input_features").items())
    settings.add_cameras(feature.key());
  const Json& sides = Member(json, "image_resolution");
  const bool square =
      sides.is_array() && sides.size() == 2 && sides[0] == sides[1];
  return hf::ReadField(square ? sides[0] : sides, "image_resolution", settings);
}

int WidthOf(const v1::DataProfile& data, const char* name) {
  const v1::Feature* feature = FindFeature(data, name);
  return feature ? feature->vector().width() : 0;
}

absl::Status CheckRoom(const char* key, int room, const char* feature,
                       const v1::DataProfile& data) {
  if (room >= WidthOf(data, feature)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(key, " is ", room, ", but ", feature, " has ",
                   WidthOf(data, feature), " elements; raise it"));
}

absl::Status CheckSizes(const Settings& settings, const v1::DataProfile& data) {
  absl::Status status =
      CheckRoom("max_action_dim", settings.max_action_dim(), kAction, data);
  if (settings.has_max_state_dim())
    status.Update(
        CheckRoom("max_state_dim", settings.max_state_dim(), kState, data));
  status.Update(hf::CheckMultiple("image_resolution",
                                  settings.image_resolution(), "patch_size",
                                  settings.patch_size()));
  const v1::GemmaSizes& decoder = settings.decoder();
  status.Update(hf::CheckMultiple(
      "decoder.num_attention_heads", decoder.num_attention_heads(),
      "num_key_value_heads", decoder.num_key_value_heads()));
  // The job's rules have not seen those of a file.
  status.Update(
      hf::CheckMultiple("decoder.head_dim", decoder.head_dim(), "two", 2));
  status.Update(hf::CheckMultiple("expert.hidden_size",
                                  settings.expert().hidden_size(), "two", 2));
  status.Update(
      WithContext(SiglipShapeOf(settings.vision()).status(), "vision"));
  return status;
}

absl::StatusOr<Settings> Merge(const v1::Job& job, const v1::DataProfile& data,
                               const Settings& source) {
  const Settings& given = GivenIn(job);
  if (IsPi05(job) && given.has_max_state_dim()) {
    return absl::InvalidArgumentError(
        "max_state_dim: pi0.5 writes a state of any width into its prompt; "
        "remove this key");
  }
  Settings settings = ReleasedSizes();
  settings.set_n_action_steps(given.chunk_size());
  settings.set_max_state_dim(
      std::max(kReleasedVectorWidth, WidthOf(data, kState)));
  settings.set_max_action_dim(
      std::max(kReleasedVectorWidth, WidthOf(data, kAction)));
  settings.set_image_resolution(224);
  settings.set_tokenizer_max_length(IsPi05(job) ? 200 : 48);
  settings.MergeFrom(source);
  settings.MergeFrom(given);
  if (IsPi05(job)) settings.clear_max_state_dim();
  VLA_ASSIGN_OR_RETURN(
      const std::vector<std::string> cameras,
      two_towers::OrderCameras(
          data, {given.cameras().begin(), given.cameras().end()},
          {source.cameras().begin(), source.cameras().end()}));
  settings.mutable_cameras()->Assign(cameras.begin(), cameras.end());
  VLA_RETURN_IF_ERROR(CheckSizes(settings, data));
  return settings;
}

}  // namespace

Settings ReleasedSizes() {
  Settings settings;
  v1::GemmaSizes& decoder = *settings.mutable_decoder();
  decoder.set_hidden_size(kGemma2B.hidden_size);
  decoder.set_intermediate_size(kGemma2B.intermediate_size);
  decoder.set_num_hidden_layers(18);
  decoder.set_num_attention_heads(8);
  decoder.set_num_key_value_heads(1);
  decoder.set_head_dim(256);
  decoder.set_rms_norm_eps(1e-6);
  decoder.set_rope_theta(10000);
  v1::SiglipSizes& vision = *settings.mutable_vision();
  vision.set_hidden_size(1152);
  vision.set_intermediate_size(4304);
  vision.set_num_hidden_layers(27);
  vision.set_num_attention_heads(16);
  vision.set_layer_norm_eps(1e-6);
  settings.set_patch_size(14);
  SetSizes(kGemma300M, *settings.mutable_expert());
  return settings;
}

std::string VariantOf(const Settings::Expert& expert) {
  for (const Variant& variant : {kGemma300M, kGemma2B}) {
    if (expert.hidden_size() == variant.hidden_size &&
        expert.intermediate_size() == variant.intermediate_size)
      return variant.name;
  }
  return "";
}

absl::StatusOr<Settings> ReadSettings(const Json& json) {
  Settings settings;
  for (const char* key : kInheritedKeys)
    VLA_RETURN_IF_ERROR(ReadKey(json, key, settings));
  const auto read = [&](const char* key, google::protobuf::Message* section) {
    return WithContext(hf::ReadFields(Member(json, key), *section), key);
  };
  VLA_RETURN_IF_ERROR(read("decoder", settings.mutable_decoder()));
  VLA_RETURN_IF_ERROR(read("vision", settings.mutable_vision()));
  VLA_RETURN_IF_ERROR(read("expert", settings.mutable_expert()));
  for (const Json& camera : Member(json, "cameras")) {
    if (camera.is_string()) settings.add_cameras(camera.get<std::string>());
  }
  return settings;
}

absl::StatusOr<Settings> ReadConfig(const v1::Job& job, const Json& json) {
  Settings settings;
  if (Member(json, "type") == "pi0" || Member(json, "type") == "pi05") {
    VLA_RETURN_IF_ERROR(ReadLeRobot(job, json, settings));
  } else if (Member(json, "model_type") == "paligemma") {
    VLA_RETURN_IF_ERROR(WithContext(
        ReadGemma(Member(json, "text_config"), *settings.mutable_decoder()),
        "text_config"));
    VLA_RETURN_IF_ERROR(WithContext(
        ReadSiglip(Member(json, "vision_config"), settings), "vision_config"));
  } else {
    return absl::InvalidArgumentError(
        "it is the configuration of neither PaliGemma nor LeRobot's pi0 or "
        "pi05; "
        "name one of those in `pretrained`, or give that entry an `into`");
  }
  return settings;
}

std::string SettingsFile(const Settings& settings) {
  const Json all = hf::FieldsAsJson(settings);
  Json json = {{"cameras", std::vector(settings.cameras().begin(),
                                       settings.cameras().end())},
               {"decoder", hf::FieldsAsJson(settings.decoder())},
               {"vision", hf::FieldsAsJson(settings.vision())},
               {"expert", hf::FieldsAsJson(settings.expert())}};
  for (const char* key : kInheritedKeys) json[key] = Member(all, key);
  return hf::Dump(json);
}

absl::StatusOr<Settings> Complete(const v1::Job& job,
                                  const v1::DataProfile& data,
                                  const Settings& source) {
  return WithContext(Merge(job, data, source), "model." + TypeOf(job));
}

absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const v1::DataProfile& data,
                                            const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(const std::string_view text,
                       FindAsset(assets, kSettingsFile));
  VLA_ASSIGN_OR_RETURN(const Json json,
                       WithContext(ParseJsonObject(text), kSettingsFile));
  VLA_ASSIGN_OR_RETURN(const Settings stored,
                       WithContext(ReadSettings(json), kSettingsFile));
  return Complete(job, data, stored);
}

}  // namespace vla::pi0

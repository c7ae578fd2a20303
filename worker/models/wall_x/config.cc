#include "worker/models/wall_x/config.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/models/needs.h"

namespace vla::wall_x {
namespace {

using hf::ExpectIfGiven;
using hf::Json;
using hf::Member;
using hf::ReadField;

absl::Status CheckSupported(const Json& json) {
  if (!json.contains("model_type")) {
    return absl::InvalidArgumentError(
        "it has no model_type; use the configuration of Qwen2.5-VL or "
        "Wall-OSS");
  }
  VLA_RETURN_IF_ERROR(ExpectIfGiven(json, "model_type", "qwen2_5_vl"));
  for (const char* key :
       {"norm_moe", "use_adarms", "use_lora", "use_x_pred", "use_x_loss"})
    VLA_RETURN_IF_ERROR(ExpectIfGiven(json, key, false));
  VLA_RETURN_IF_ERROR(ExpectIfGiven(json, "proj_with_mask", true));
  return ExpectIfGiven(json, "state_hidden_size", Member(json, "hidden_size"));
}

absl::Status ReadExperts(const Json& json, v1::WallXSettings& settings) {
  if (Member(json, "mlp_moe") != true) return absl::OkStatus();
  const Json& experts = Member(json, "experts");
  if (!experts.is_array() || experts.size() != 2)
    return absl::InvalidArgumentError("expected a list of two");
  for (const Json& expert : experts)
    VLA_RETURN_IF_ERROR(ExpectIfGiven(expert, "hidden_act", "silu"));
  VLA_RETURN_IF_ERROR(ReadField(Member(experts[0], "intermediate_size"),
                                "intermediate_size",
                                *settings.mutable_decoder()));
  VLA_RETURN_IF_ERROR(ReadField(Member(experts[1], "intermediate_size"),
                                "expert_intermediate_size", settings));
  return ReadField(Member(experts[1], "hidden_size"), "expert_hidden_size",
                   settings);
}

absl::StatusOr<Layout> ReadLayout(const Json& json, const char* key) {
  constexpr size_t kMaxGroups = 256;
  const Json& groups = Member(json, key);
  if (!groups.is_null() &&
      (!groups.is_object() || groups.size() > kMaxGroups)) {
    return absl::InvalidArgumentError(absl::StrCat(
        key, ": expected at most ", kMaxGroups, " names with their widths"));
  }
  Layout layout;
  for (const auto& [name, width] : groups.items()) {
    layout.emplace_back().set_name(name);
    VLA_RETURN_IF_ERROR(
        WithContext(ReadField(width, "width", layout.back()), key));
  }
  return layout;
}

Json LayoutJson(const Layout& layout) {
  Json groups = Json::object();
  for (const auto& place : layout) groups[place.name()] = place.width();
  return groups;
}

// A pretrained head keeps its width, and a narrower robot takes its first
// elements.
Layout ChooseLayout(Layout given, const v1::Feature* feature,
                    const Layout& source) {
  const auto add = [&](std::string name, int64_t width) {
    while (std::ranges::count(given, name, &v1::DataSettings::Place::name) > 0)
      name += "_";
    given.emplace_back().set_name(name);
    given.back().set_width(static_cast<int>(width));
  };
  if (feature == nullptr) return source;
  if (given.empty()) {
    if (WidthOf(source) >= feature->vector().width()) return source;
    add(feature->name(), feature->vector().width());
  }
  if (const int64_t rest = WidthOf(source) - WidthOf(given); rest > 0)
    add("padding", rest);
  return given;
}

std::string DefaultView(std::string_view feature) {
  using Names = std::pair<std::string_view, std::string_view>;
  constexpr std::array kViews = {Names("face_view", "front view"),
                                 Names("move1_view", "move view"),
                                 Names("move2_view", "move view"),
                                 Names("cam_high", "front view"),
                                 Names("cam_left_wrist", "left wrist view"),
                                 Names("cam_right_wrist", "right wrist view")};
  const std::string_view name =
      absl::StripPrefix(feature, "observation.images.");
  const auto* known = std::ranges::find(kViews, name, &Names::first);
  if (known != kViews.end()) return std::string(known->second);
  return absl::StrContains(name, "view")
             ? absl::StrReplaceAll(name, {{"_", " "}})
             : absl::StrCat(name, " view");
}

absl::StatusOr<std::vector<Camera>> OrderCameras(
    const v1::WallXSettings& settings, const v1::DataProfile& data) {
  std::vector<std::string> rest;
  for (const v1::Feature& feature : data.features()) {
    if (feature.has_camera()) rest.push_back(feature.name());
  }
  std::vector<Camera> cameras;
  for (const v1::WallXSettings::Camera& camera : settings.cameras()) {
    if (std::erase(rest, camera.name()) == 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "cameras.", cameras.size(), ".name: ", Quoted(camera.name()),
          " is listed twice, or is no camera of the data; choose from: ",
          absl::StrJoin(rest, ", ")));
    }
    cameras.push_back(
        {camera.name(),
         camera.has_view() ? camera.view() : DefaultView(camera.name()),
         camera.has_resolution() ? camera.resolution()
                                 : settings.resolution()});
  }
  for (const std::string& name : rest)
    cameras.push_back({name, DefaultView(name), settings.resolution()});
  if (settings.resolution() == 0 ||
      std::ranges::count(cameras, 0, &Camera::resolution) > 0) {
    return absl::InvalidArgumentError(
        "resolution must be above 0, or -1 to keep the pictures' size");
  }
  return cameras;
}

v1::WallXSettings Defaults(const v1::WallXSettings& job, int hidden_size,
                           int token_area) {
  const auto at_most_int = [](int64_t value) {
    return static_cast<int>(std::min<int64_t>(value, INT32_MAX));
  };
  v1::WallXSettings settings;
  settings.set_n_action_steps(job.action_horizon());
  settings.set_expert_intermediate_size(hidden_size);
  settings.set_expert_hidden_size(hidden_size);
  settings.set_action_hidden_size(hidden_size);
  settings.set_state_bins(256);
  settings.set_min_pixels(4 * token_area);
  settings.set_max_pixels(at_most_int(int64_t{16384} * token_area));
  settings.set_flow_loss_weight(1);
  settings.set_noise_draws(1);
  settings.set_num_inference_timesteps(10);
  return settings;
}

absl::Status CheckSizes(const v1::WallXSettings& settings) {
  const int hidden_size = settings.decoder().hidden_size();
  if (std::max(settings.expert_hidden_size(), settings.action_hidden_size()) >
      hidden_size) {
    return absl::InvalidArgumentError(absl::StrCat(
        "expert_hidden_size and action_hidden_size must be at most "
        "decoder.hidden_size (",
        hidden_size, ")"));
  }
  if (settings.action_hidden_size() % 2 != 0)
    return absl::InvalidArgumentError("action_hidden_size must be even");
  if (settings.min_pixels() > settings.max_pixels()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "min_pixels (", settings.min_pixels(), ") must be at most max_pixels (",
        settings.max_pixels(), ")"));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t WidthOf(const Layout& layout) {
  int64_t width = 0;
  for (const auto& place : layout) width += place.width();
  return width;
}

int64_t Config::token_side() const {
  return int64_t{settings.vision().patch_size()} *
         settings.vision().spatial_merge_size();
}

nn::PictureFitter Config::Fitter(int resolution) const {
  return {resolution, token_side(), settings.min_pixels(),
          settings.max_pixels()};
}

absl::StatusOr<Config> ReadConfig(std::string_view text) {
  VLA_ASSIGN_OR_RETURN(Json json, ParseJsonObject(text));
  json = qwen::Flatten(std::move(json));
  VLA_RETURN_IF_ERROR(CheckSupported(json));
  Config config;
  v1::WallXSettings& settings = config.settings;
  VLA_ASSIGN_OR_RETURN(*settings.mutable_decoder(), qwen::ReadDecoder(json));
  VLA_ASSIGN_OR_RETURN(*settings.mutable_vision(), qwen::ReadVision(json));
  VLA_RETURN_IF_ERROR(WithContext(ReadExperts(json, settings), "experts"));
  for (const char* key :
       {"action_hidden_size", "attention_moe", "causal_action_attention_mask",
        "use_state_string_representation", "state_bins"})
    VLA_RETURN_IF_ERROR(ReadField(Member(json, key), key, settings));
  constexpr char kSteps[] = "num_inference_timesteps";
  VLA_RETURN_IF_ERROR(ReadField(Member(Member(json, "noise_scheduler"), kSteps),
                                kSteps, settings));
  VLA_ASSIGN_OR_RETURN(config.actions, ReadLayout(json, "dof_config"));
  VLA_ASSIGN_OR_RETURN(config.states, ReadLayout(json, "agent_pos_config"));
  return config;
}

absl::StatusOr<Config> Complete(const v1::Job& job, const v1::DataProfile& data,
                                const Config& source) {
  const v1::WallXSettings& given = job.model().wall_x();
  VLA_ASSIGN_OR_RETURN(
      const v1::QwenDecoder decoder,
      WithContext(qwen::Complete(given.decoder(), source.settings.decoder()),
                  "model.wall_x.decoder"));
  VLA_ASSIGN_OR_RETURN(
      const v1::QwenVision vision,
      WithContext(qwen::Complete(given.vision(), source.settings.vision()),
                  "model.wall_x.vision"));
  const int token_side = vision.patch_size() * vision.spatial_merge_size();
  Config config;
  config.settings =
      Defaults(given, decoder.hidden_size(), token_side * token_side);
  config.settings.MergeFrom(source.settings);
  config.settings.MergeFrom(given);
  *config.settings.mutable_decoder() = decoder;
  *config.settings.mutable_vision() = vision;
  VLA_RETURN_IF_ERROR(WithContext(CheckSizes(config.settings), "model.wall_x"));
  VLA_ASSIGN_OR_RETURN(config.cameras,
                       WithContext(OrderCameras(given, data), "model.wall_x"));

  const auto& actions = job.data().action_layout();
  const auto& states = job.data().state_layout();
  config.actions = ChooseLayout({actions.begin(), actions.end()},
                                FindFeature(data, kAction), source.actions);
  config.states = ChooseLayout({states.begin(), states.end()},
                               FindFeature(data, kState), source.states);
  return config;
}

Json ConfigJson(const Config& config) {
  const v1::WallXSettings& settings = config.settings;
  const int hidden_size = settings.decoder().hidden_size();
  const auto expert = [](int width, int inner) {
    return Json{{"hidden_size", width},
                {"intermediate_size", inner},
                {"hidden_act", "silu"}};
  };
  Json json = qwen::ConfigJson(settings.decoder(), settings.vision());
  json.update(Json{
      {"architectures", Json::array({"Qwen2_5_VLMoEForAction"})},
      {"mlp_moe", true},
      {"attention_moe", settings.attention_moe()},
      {"num_experts", 2},
      {"experts",
       Json::array({expert(hidden_size, settings.decoder().intermediate_size()),
                    expert(settings.expert_hidden_size(),
                           settings.expert_intermediate_size())})},
      {"dim_inputs", Json::array({hidden_size, settings.expert_hidden_size()})},
      {"action_hidden_size", settings.action_hidden_size()},
      {"state_hidden_size", hidden_size},
      {"causal_action_attention_mask", settings.causal_action_attention_mask()},
      {"use_state_string_representation",
       settings.use_state_string_representation()},
      {"state_bins", settings.state_bins()},
      {"noise_scheduler",
       {{"beta_alpha", 1.5},
        {"beta_beta", 1.0},
        {"s", 0.999},
        {"num_inference_timesteps", settings.num_inference_timesteps()}}},
      {"dof_config", LayoutJson(config.actions)},
      {"agent_pos_config", LayoutJson(config.states)}});
  return json;
}

}  // namespace vla::wall_x

#include "worker/models/act/export.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "worker/models/act/policy.h"
#include "worker/models/lerobot_folder.h"

namespace vla::act {
namespace {

nlohmann::ordered_json LeRobotConfig(const v1::ActSettings& act) {
  using Json = nlohmann::ordered_json;
  return {
      {"type", "act"},
      {"n_obs_steps", 1},
      {"chunk_size", act.chunk_size()},
      {"n_action_steps", act.n_action_steps()},
      {"temporal_ensemble_coeff", act.has_temporal_ensemble_coeff()
                                      ? Json(act.temporal_ensemble_coeff())
                                      : Json()},
      {"vision_backbone", absl::AsciiStrToLower(v1::ActSettings::Backbone_Name(
                              act.vision_backbone()))},
      // Or LeRobot would download weights, only to overwrite them.
      {"pretrained_backbone_weights", nullptr},
      {"replace_final_stride_with_dilation",
       act.replace_final_stride_with_dilation()},
      {"pre_norm", act.pre_norm()},
      {"dim_model", act.dim_model()},
      {"n_heads", act.n_heads()},
      {"dim_feedforward", act.dim_feedforward()},
      {"feedforward_activation",
       absl::AsciiStrToLower(
           v1::ActSettings::Activation_Name(act.feedforward_activation()))},
      {"n_encoder_layers", act.n_encoder_layers()},
      {"n_decoder_layers", act.n_decoder_layers()},
      {"use_vae", act.use_vae()},
      {"latent_dim", act.latent_dim()},
      {"n_vae_encoder_layers", act.n_vae_encoder_layers()},
      {"dropout", act.dropout()},
      {"kl_weight", act.kl_weight()},
  };
}

constexpr auto kRobotAxes = std::to_array<RobotAxis>(
    {{"model.encoder_robot_state_input_proj.weight", kState, 1},
     {"model.vae_encoder_robot_state_input_proj.weight", kState, 1},
     {"model.vae_encoder_action_input_proj.weight", kAction, 1},
     {"model.action_head.weight", kAction, 0},
     {"model.action_head.bias", kAction, 0},
     {"model.encoder_env_state_input_proj.weight", kEnvironmentState, 1}});

// The elements that a robot lacks are zero, so leaving them out changes
// nothing.
absl::StatusOr<at::Tensor> ReadFor(const v1::DatasetProfile& robot,
                                   const std::string& name,
                                   const StoredTensor& stored) {
  VLA_ASSIGN_OR_RETURN(at::Tensor tensor, stored.Read());
  for (const auto& [own, feature, axis] : kRobotAxes) {
    if (name == own)
      return tensor.index_select(
          axis, SlotsOf(FindFeature(robot, feature)->vector()));
  }
  return tensor;
}

// Zeros, with the tensor in their corner. Channels of zeros add nothing, so the
// function stays the same.
at::Tensor Widen(const at::Tensor& tensor, at::IntArrayRef shape) {
  at::Tensor wide = at::zeros(shape, tensor.options());
  at::Tensor corner = wide;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim)
    corner = corner.narrow(dim, 0, tensor.size(dim));
  corner.copy_(tensor);
  return wide;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Export(v1::Manifest& manifest,
                                                StoredTensors& weights,
                                                const fs::path& folder) {
  v1::DataProfile& data = *manifest.mutable_data();
  VLA_ASSIGN_OR_RETURN(const v1::DatasetProfile robot, ReduceToOneRobot(data));
  v1::ActSettings& settings =
      *manifest.mutable_job()->mutable_model()->mutable_act();
  settings.clear_backbone_width();
  settings.clear_pretrained_backbone_weights();
  const TensorMap shapes = Policy(settings, data).Tensors();
  // A robot with no camera has no backbone.
  std::erase_if(weights, [&](const auto& entry) {
    return !shapes.contains(entry.first);
  });
  for (const auto& [name, exported] : shapes) {
    StoredTensor& stored = weights.at(name);
    const bool has_axis =
        std::ranges::count(kRobotAxes, name, &RobotAxis::tensor) > 0;
    if (!has_axis && exported.sizes() == stored.shape()) continue;
    VLA_ASSIGN_OR_RETURN(const at::Tensor own, ReadFor(robot, name, stored));
    stored = StoredTensor::Holding(Widen(own, exported.sizes()));
  }
  VLA_ASSIGN_OR_RETURN(
      std::vector<std::string> warnings,
      WriteLeRobotFolder(manifest, {.config = LeRobotConfig(settings)},
                         folder));
  if (std::ranges::none_of(data.features(), &v1::Feature::has_camera) &&
      !FindFeature(data, kEnvironmentState)) {
    warnings.push_back(
        absl::StrCat("LeRobot cannot load this policy: it refuses ACT with ",
                     kState, " alone. It needs a data set with a camera or ",
                     kEnvironmentState, "."));
  }
  if (!FindFeature(data, kState)) {
    warnings.push_back(absl::StrCat(
        "LeRobot's ACT fails on an observation that lacks ", kState,
        ", though this policy does not use it. Pass any tensor as that."));
  }
  return warnings;
}

}  // namespace vla::act

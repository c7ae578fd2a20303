#include "worker/models/act/family.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "worker/models/act/policy.h"
#include "worker/models/lerobot_folder.h"

namespace vla {
namespace {

bool HasCameras(const v1::DataProfile& data) {
  return std::ranges::any_of(data.features(), &v1::Feature::has_camera);
}

absl::Status Lacks(std::string_view what, const v1::DataProfile& offered) {
  std::vector<std::string> names;
  for (const v1::Feature& feature : offered.features()) {
    names.push_back(feature.name());
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "ACT needs ", what, ", but the data set has only ",
      absl::StrJoin(names, ", "),
      ". Rename the columns in its Parquet files and meta/info.json."));
}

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

// Copies each tensor into the corner of its namesake, whose other elements
// become zero. Channels of zeros add nothing, so the function stays the same.
void CopyPadded(const Model& narrow, const Model& wide) {
  const auto targets = wide.Tensors();
  for (const auto& [name, tensor] : narrow.Tensors()) {
    at::Tensor corner = targets.at(name).detach().zero_();
    for (int64_t dim = 0; dim < tensor.dim(); ++dim)
      corner = corner.narrow(dim, 0, tensor.size(dim));
    corner.copy_(tensor.detach());
  }
}

class Act final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    DataNeeds needs;
    for (const v1::Feature& feature : offered.features()) {
      if (feature.has_camera() || feature.name() == kEnvironmentState) {
        needs.push_back({feature.name()});
      } else if (feature.name() == kState) {
        needs.push_back({kState, {0}, v1::Normalization::MEAN_STD});
      }
    }
    if (needs.empty()) {
      return Lacks(
          absl::StrCat("a camera, ", kState, " or ", kEnvironmentState),
          offered);
    }
    const v1::Feature* action = FindFeature(offered, kAction);
    if (action == nullptr || !action->has_vector()) {
      return Lacks("a column named action", offered);
    }
    std::vector<int> chunk(job.model().act().chunk_size());
    std::iota(chunk.begin(), chunk.end(), 0);
    needs.push_back({kAction, chunk, v1::Normalization::MEAN_STD});
    return needs;
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data) const override {
    if (HasCameras(data) && job.model().act().dim_model() % 4 != 0) {
      return absl::InvalidArgumentError(
          "model.act.dim_model must be a multiple of 4 when there are cameras");
    }
    return std::make_unique<act::Policy>(job.model().act(), data);
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, const Model& model,
      const fs::path& folder) const override {
    v1::ActSettings& settings =
        *manifest.mutable_job()->mutable_model()->mutable_act();
    settings.clear_backbone_width();
    const act::Policy full_width(settings, manifest.data());
    CopyPadded(model, full_width);
    VLA_ASSIGN_OR_RETURN(std::vector<std::string> warnings,
                         WriteLeRobotFolder(manifest, LeRobotConfig(settings),
                                            full_width.Tensors(), folder));
    const v1::DataProfile& data = manifest.data();
    if (!HasCameras(data) && !FindFeature(data, kEnvironmentState)) {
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
};

}  // namespace

const Family& ActFamily() {
  static const Act* const family = new Act();
  return *family;
}

}  // namespace vla

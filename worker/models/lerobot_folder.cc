#include "worker/models/lerobot_folder.h"

#include <utility>

#include "absl/strings/match.h"
#include "worker/models/normalizer.h"

namespace vla {
namespace {

using Json = nlohmann::ordered_json;

std::string TypeOf(const v1::Feature& feature) {
  if (feature.has_camera()) return "VISUAL";
  if (feature.name() == kAction) return "ACTION";
  return feature.name() == kEnvironmentState ? "ENV" : "STATE";
}

Json Declaration(const v1::Feature& feature) {
  const Json shape =
      feature.has_camera()
          ? Json{3, feature.camera().height(), feature.camera().width()}
          : Json::array({feature.vector().width()});
  return {{"type", TypeOf(feature)}, {"shape", shape}};
}

v1::Normalization::Mode ModeOf(const v1::Feature& feature,
                               const LeRobotPolicy& policy) {
  if (feature.has_camera())
    return policy.imagenet_pictures ? v1::Normalization::MEAN_STD
                                    : v1::Normalization::IDENTITY;
  const v1::Normalization::Mode mode = feature.vector().normalization();
  return mode == v1::Normalization::STD ? v1::Normalization::MEAN_STD : mode;
}

void WarnOfCamera(const v1::Manifest& manifest, const v1::Feature& feature,
                  std::vector<std::string>& warnings) {
  const auto& seen = FindFeature(manifest.data(), feature.name())->camera();
  if (manifest.job().data().image_size().empty() &&
      (seen.height() != feature.camera().height() ||
       seen.width() != feature.camera().width())) {
    warnings.push_back(absl::StrCat(
        "Training resized ", feature.name(), " to ", seen.width(), "x",
        seen.height(), ", and LeRobot will not. Resize it yourself."));
  }
  if (!absl::StartsWith(feature.name(), "observation.image")) {
    warnings.push_back(absl::StrCat(
        "LeRobot's processors know a camera by a name that starts with "
        "observation.image, so will not prepare the pictures of ",
        feature.name(), ". Resize and normalise them yourself."));
  }
}

// Statistics under which LeRobot's formulas give our normaliser's results, in
// every mode. They differ from the measured ones for constant elements.
void AddStatistics(const v1::Feature& feature, bool for_undoing,
                   TensorMap& statistics) {
  const std::string& name = feature.name();
  if (feature.has_camera()) {
    statistics[name + ".mean"] =
        at::tensor(at::ArrayRef(kImageNetMean)).view({3, 1, 1});
    statistics[name + ".std"] =
        at::tensor(at::ArrayRef(kImageNetStd)).view({3, 1, 1});
    return;
  }
  const Normalizer normalizer(feature.vector());
  const at::Tensor& center = normalizer.center();
  const at::Tensor& spread =
      for_undoing ? normalizer.spread() : normalizer.divisor();
  switch (feature.vector().normalization()) {
    case v1::Normalization::MEAN_STD:
    case v1::Normalization::STD:
      statistics[name + ".mean"] = center;
      statistics[name + ".std"] = spread;
      break;
    case v1::Normalization::MIN_MAX:
      statistics[name + ".min"] = center - spread;
      statistics[name + ".max"] = center + spread;
      break;
    case v1::Normalization::QUANTILES:
      statistics[name + ".q01"] = center - spread;
      statistics[name + ".q99"] = center + spread;
      break;
    case v1::Normalization::IDENTITY:
      break;
  }
}

// The settings of LeRobot's step for relative actions, which picks the absolute
// elements by their names.
absl::StatusOr<Json> RelativeActions(const v1::Feature::Vector& action,
                                     const v1::Feature::Vector& state) {
  if (state.width() < action.width()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the actions are relative, and LeRobot then needs a state "
                     "as wide as the action, but they have ",
                     state.width(), " and ", action.width(),
                     " elements. Use `vlactl serve`."));
  }
  Json names = Json::array();
  for (int i = 0; i < action.origins_size(); ++i) {
    const int origin = action.origins(i);
    if (origin >= 0 && origin != i) {
      return absl::FailedPreconditionError(absl::StrCat(
          "element ", i, " of the action is relative to element ", origin,
          " of the state, but LeRobot can only pair equal positions. Use "
          "`vlactl serve`."));
    }
    names.push_back(origin < 0 ? "absolute" : "relative");
  }
  return Json{{"enabled", true},
              {"exclude_joints", Json::array({"absolute"})},
              {"action_names", names}};
}

// One of LeRobot's processor pipelines.
class Pipeline {
 public:
  Pipeline(std::string name, fs::path folder)
      : name_(std::move(name)), folder_(std::move(folder)) {}

  void Add(const std::string& step, Json config) {
    steps_.push_back({{"registry_name", step}, {"config", std::move(config)}});
  }

  absl::Status Add(const std::string& step, Json config,
                   const TensorMap& state) {
    const std::string file =
        absl::StrCat(name_, "_step_", steps_.size(), "_", step, ".safetensors");
    Add(step, std::move(config));
    steps_.back()["state_file"] = file;
    return WriteSafetensors(state, folder_ / file);
  }

  absl::Status Write() const {
    const Json pipeline = {{"name", name_}, {"steps", steps_}};
    return WriteFileAtomically(folder_ / (name_ + ".json"), pipeline.dump(2));
  }

 private:
  std::string name_;
  fs::path folder_;
  Json steps_ = Json::array();
};

}  // namespace

absl::StatusOr<v1::DatasetProfile> ReduceToOneRobot(v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const int chosen, ChooseRobot(data, ""));
  v1::DatasetProfile robot = data.datasets(chosen);
  const auto shared = std::exchange(*data.mutable_features(), {});
  for (const v1::Feature& feature : shared) {
    const v1::Feature* own = FindFeature(robot, feature.name());
    if (own == nullptr && !feature.has_vector()) continue;
    if (own == nullptr) {
      return absl::FailedPreconditionError(absl::StrCat(
          robot.name(), " has no ", feature.name(),
          ", which LeRobot's policy cannot leave out. Use `vlactl serve`."));
    }
    v1::Feature& kept = *data.add_features() = feature;
    if (own->has_vector())
      kept.mutable_vector()->set_width(own->vector().width());
  }
  data.clear_datasets();
  v1::DatasetProfile& only = *data.add_datasets() = robot;
  for (v1::Feature& feature : *only.mutable_features()) {
    if (feature.has_vector()) feature.mutable_vector()->clear_slots();
  }
  return robot;
}

absl::StatusOr<std::vector<std::string>> WriteLeRobotFolder(
    const v1::Manifest& manifest, const LeRobotPolicy& policy,
    const fs::path& folder) {
  const auto& image_size = manifest.job().data().image_size();
  std::vector<std::string> warnings;
  Json inputs = Json::object();
  Json outputs = Json::object();
  Json modes = Json::object();
  TensorMap applying;
  TensorMap undoing;
  bool resizes = false;
  // A key keeps the place where it first came.
  for (const std::string& camera : policy.cameras) inputs[camera] = nullptr;
  const v1::DatasetProfile& robot = manifest.data().datasets(0);
  for (const v1::Feature& feature : robot.features()) {
    if (feature.has_text()) continue;
    const bool is_output = feature.name() == kAction;
    (is_output ? outputs : inputs)[feature.name()] = Declaration(feature);
    modes[TypeOf(feature)] =
        v1::Normalization::Mode_Name(ModeOf(feature, policy));
    AddStatistics(feature, /*for_undoing=*/false, applying);
    if (is_output) AddStatistics(feature, /*for_undoing=*/true, undoing);
    if (!feature.has_camera()) continue;
    resizes = !image_size.empty();
    WarnOfCamera(manifest, feature, warnings);
  }
  Json features = inputs;
  features.update(outputs);
  // LeRobot's tools override the device, and the CPU is always there.
  const Json on_cpu = {{"device", "cpu"}, {"float_dtype", nullptr}};

  Pipeline before("policy_preprocessor", folder);
  before.Add("rename_observations_processor", {{"rename_map", Json::object()}});
  before.Add("to_batch_processor", Json::object());
  before.Add("device_processor", on_cpu);
  if (resizes) {
    before.Add("image_crop_resize_processor",
               {{"crop_params_dict", nullptr},
                {"resize_size", {image_size[0], image_size[1]}}});
  }
  const v1::Feature::Vector& action = FindFeature(robot, kAction)->vector();
  const bool relative = !action.origins().empty();
  if (relative) {
    VLA_ASSIGN_OR_RETURN(
        Json settings,
        RelativeActions(action, FindFeature(robot, kState)->vector()));
    before.Add("relative_actions_processor", std::move(settings));
    warnings.emplace_back(
        "The actions are relative to the state at their chunk's start, but "
        "LeRobot adds the state that it saw last. Postprocess a whole chunk "
        "before the next observation, or set n_action_steps to 1.");
  }
  VLA_RETURN_IF_ERROR(before.Add(
      "normalizer_processor",
      {{"eps", 1e-8}, {"features", features}, {"norm_map", modes}}, applying));
  for (const auto& [step, settings] : policy.last_steps)
    before.Add(step, settings);
  VLA_RETURN_IF_ERROR(before.Write());

  Pipeline after("policy_postprocessor", folder);
  VLA_RETURN_IF_ERROR(after.Add(
      "unnormalizer_processor",
      {{"eps", 1e-8}, {"features", outputs}, {"norm_map", modes}}, undoing));
  if (relative) after.Add("absolute_actions_processor", {{"enabled", true}});
  after.Add("device_processor", on_cpu);
  VLA_RETURN_IF_ERROR(after.Write());

  Json config = policy.config;
  config["input_features"] = inputs;
  config["output_features"] = outputs;
  config["normalization_mapping"] = modes;
  config["device"] = "cpu";
  config["push_to_hub"] = false;
  VLA_RETURN_IF_ERROR(
      WriteFileAtomically(folder / "config.json", config.dump(2)));
  return warnings;
}

}  // namespace vla

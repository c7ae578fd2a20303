#include "worker/models/act/loading.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace vla::act {
namespace {

using Json = nlohmann::ordered_json;

// As LeRobot's config.json or our manifest has them; empty if neither is there.
absl::StatusOr<Json> SettingsIn(const fs::path& folder) {
  for (const auto& [name, place] :
       {std::pair("config.json", ""),
        std::pair("manifest.json", "/job/model/act")}) {
    const fs::path path = folder / name;
    if (!Exists(path)) continue;
    VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 256 << 20));
    VLA_ASSIGN_OR_RETURN(const Json json,
                         WithContext(ParseJsonObject(text), path.string()));
    if (const Json::json_pointer pointer(place); json.contains(pointer))
      return json.at(pointer);
  }
  return Json::object();
}

// These change what the weights compute, and no shape would show it.
absl::Status CheckSettings(const v1::ActSettings& own, const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(const Json theirs, SettingsIn(folder));
  const Json ours = {
      {"n_heads", own.n_heads()},
      {"pre_norm", own.pre_norm()},
      {"feedforward_activation",
       v1::ActSettings::Activation_Name(own.feedforward_activation())},
      {"replace_final_stride_with_dilation",
       own.replace_final_stride_with_dilation()}};
  const auto text_of = [](const Json& value) {
    return absl::AsciiStrToLower(value.is_string() ? value.get<std::string>()
                                                   : value.dump());
  };
  std::vector<std::string> differences;
  for (const auto& [key, value] : ours.items()) {
    if (theirs.contains(key) && text_of(theirs[key]) != text_of(value)) {
      differences.push_back(absl::StrCat("model.act.", key, "=",
                                         Printable(text_of(theirs[key]))));
    }
  }
  if (differences.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      folder.string(), " was trained with ", absl::StrJoin(differences, ", "),
      ". Set the same, or give the path of its weights file to load that "
      "regardless."));
}

}  // namespace

std::map<std::string, v1::Pretrained> BackboneSource(
    const v1::ActSettings& settings) {
  if (!settings.has_pretrained_backbone_weights()) return {};
  v1::Pretrained entry;
  entry.set_path(settings.pretrained_backbone_weights());
  entry.set_into("model.backbone");
  return {{"model.act.pretrained_backbone_weights", entry}};
}

absl::StatusOr<LoadRules> RulesFor(const v1::ActSettings& settings,
                                   const PretrainedFile& file) {
  if (!file.entry.has_into())
    VLA_RETURN_IF_ERROR(CheckSettings(settings, file.entry.path()));
  if (file.entry.path() == settings.pretrained_backbone_weights()) {
    const auto stem = file.tensors.find("model.backbone.conv1.weight");
    if (stem != file.tensors.end() && !stem->second.shape().empty() &&
        stem->second.shape()[0] != settings.backbone_width()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "these weights need model.act.backbone_width to be ",
          stem->second.shape()[0], ", not ", settings.backbone_width()));
    }
  }
  return LoadRules{
      // Older releases of LeRobot kept their statistics among the weights.
      .ignored = {"model.backbone.fc.*", "model.backbone.*.num_batches_tracked",
                  "normalize_inputs.*", "normalize_targets.*",
                  "unnormalize_outputs.*"},
      // It is computed, and not learnt.
      .fresh_if_resized = {"model.vae_encoder_pos_enc"},
      // By an export of a narrow backbone.
      .zero_padded = {"model.backbone.*",
                      "model.encoder_img_feat_input_proj.weight"}};
}

}  // namespace vla::act

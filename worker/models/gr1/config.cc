#include "worker/models/gr1/config.h"

#include <tuple>

#include "google/protobuf/util/json_util.h"
#include "worker/models/gr1/gripper.h"
#include "worker/models/sources.h"

namespace vla::gr1 {

absl::Status CheckSizes(const Settings& settings) {
  const auto must_be = [](const char* key, const auto&... what) {
    return absl::InvalidArgumentError(
        absl::StrCat("model.gr1.", key, " must be ", what...));
  };
  if (settings.frame_loss_ratio() > 0 &&
      settings.skip_frame() >= settings.seq_len()) {
    return must_be("skip_frame", "below seq_len (", settings.seq_len(),
                   "), unless frame_loss_ratio is 0");
  }
  const int64_t per_step = Layout(settings).size();
  if (settings.n_positions() < per_step * settings.seq_len()) {
    return must_be("n_positions", "at least ", per_step * settings.seq_len(),
                   ", for seq_len steps of ", per_step, " tokens");
  }
  for (const auto& [key, width] :
       {std::pair("embed_dim", settings.embed_dim()),
        std::pair("vision.hidden_size", settings.vision().hidden_size()),
        std::pair("dino.hidden_size", settings.dino().hidden_size())}) {
    if (width % 4 != 0) return must_be(key, "a multiple of 4");
  }
  if (settings.embed_dim() % settings.decoder_heads() != 0) {
    return must_be("decoder_heads", "a divisor of embed_dim (",
                   settings.embed_dim(), ")");
  }
  if (settings.vision().image_size() < settings.patch_size())
    return must_be("vision.image_size", "at least patch_size");
  if (settings.has_dino() &&
      settings.dino().patch_size() > settings.rgb_shape())
    return must_be("dino.patch_size", "at most rgb_shape");
  return absl::OkStatus();
}

absl::StatusOr<Settings> SettleForData(const v1::Job& job,
                                       const v1::DataProfile& data) {
  Settings settings = job.model().gr1();
  settings.clear_cameras();
  for (const v1::Feature& feature : data.features()) {
    if (feature.has_camera()) settings.add_cameras(feature.name());
  }
  if (!settings.has_binary_gripper())
    settings.set_binary_gripper(HasBinaryGripper(data, kAction));
  if (!settings.has_binary_gripper_state())
    settings.set_binary_gripper_state(HasBinaryGripper(data, kState));
  for (const auto& [key, binary, vector] :
       {std::tuple("binary_gripper", settings.binary_gripper(), kAction),
        std::tuple("binary_gripper_state", settings.binary_gripper_state(),
                   kState)}) {
    const v1::Feature* feature = FindFeature(data, vector);
    if (!binary || (feature && feature->vector().width() > 1)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "model.gr1.", key, " needs a column ", vector,
        " with an arm's elements before the gripper's; remove it"));
  }
  return settings;
}

absl::StatusOr<Settings> ReadSettings(std::string_view text) {
  Settings settings;
  VLA_RETURN_IF_ERROR(
      google::protobuf::util::JsonStringToMessage(text, &settings));
  return settings;
}

absl::StatusOr<Settings> SettingsFromAssets(const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(const std::string_view text,
                       FindAsset(assets, kSettingsFile));
  return WithContext(ReadSettings(text), kSettingsFile);
}

void ForgetPaths(Settings& settings) {
  settings.clear_mae_ckpt();
  settings.clear_clip_backbone();
  settings.clear_tokenizer_path();
  if (settings.has_dino()) settings.mutable_dino()->clear_path();
}

}  // namespace vla::gr1

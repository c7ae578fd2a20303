#include "worker/models/gr1/export.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "worker/models/gr1/config.h"
#include "worker/models/normalizer.h"
#include "worker/weights/torch_writer.h"

namespace vla::gr1 {
namespace {

template <typename Profile>
int WidthOf(const Profile& data, const char* vector) {
  const v1::Feature* feature = FindFeature(data, vector);
  return feature ? feature->vector().width() : 0;
}

// Whether the job takes CALVIN's column of poses for its actions.
bool HasAbsoluteActions(const v1::Job& job) {
  for (const v1::DatasetSettings& dataset : job.data().datasets()) {
    for (const auto& column : dataset.columns()) {
      if (column.name() == kAction && column.from_size() == 1 &&
          column.from(0) == "actions")
        return true;
    }
  }
  return false;
}

// For AR and for GR1-Training, whose keys overlap. Those of paths and of the
// training loop have upstream's usual values.
nlohmann::ordered_json UpstreamConfig(const v1::Manifest& manifest,
                                      const Settings& settings,
                                      const std::string& weights) {
  const v1::OptimizerSettings& optimizer = manifest.job().train().optimizer();
  return {
      {"novel", !settings.has_dino()},
      {"pretrained_ckpt_path", weights},
      {"save_path", "./"},
      {"load_epoch", 0},
      {"load_bytedance_ckpt", false},
      {"bytedance_ckpt_path", ""},
      {"mae_ckpt", "mae_pretrain_vit_base.pth"},
      {"clip_backbone", "ViT-B/32"},
      {"LMDB_path", "calvin_lmdb/"},
      {"seq_len", settings.seq_len()},
      {"chunk_size", settings.chunk_size()},
      {"test_chunk_size", settings.test_chunk_size()},
      {"skip_frame", settings.skip_frame()},
      {"fwd_pred_next_n", settings.skip_frame()},
      {"action_mode",
       HasAbsoluteActions(manifest.job()) ? "ee_abs_pose" : "ee_rel_pose"},
      {"act_dim", WidthOf(manifest.data(), kAction)},
      {"state_dim", WidthOf(manifest.data(), kState)},
      {"use_hand_rgb", settings.cameras_size() == 2},
      {"act_pred", true},
      {"fwd_pred", true},
      {"fwd_pred_hand", true},
      {"without_norm_pixel_loss", settings.without_norm_pixel_loss()},
      {"arm_loss_ratio", settings.arm_loss_ratio()},
      {"embed_dim", settings.embed_dim()},
      {"n_layer", settings.n_layer()},
      {"n_head", settings.n_head()},
      {"n_positions", settings.n_positions()},
      {"activation_function", absl::AsciiStrToLower(Settings::Activation_Name(
                                  settings.activation_function()))},
      {"dropout", settings.dropout()},
      {"resampler_depth", settings.resampler_depth()},
      {"resampler_dim_head", settings.resampler_dim_head()},
      {"resampler_heads", settings.resampler_heads()},
      {"resampler_num_latents", settings.resampler_num_latents()},
      {"resampler_num_media_embeds", 1},
      {"img_feat_dim", settings.vision().hidden_size()},
      {"patch_feat_dim", settings.vision().hidden_size()},
      {"lang_feat_dim", settings.text().projection_dim()},
      {"frozen_visual", settings.frozen_visual()},
      {"frozen_text", settings.frozen_text()},
      {"rgb_shape", settings.rgb_shape()},
      {"patch_size", settings.patch_size()},
      {"rgb_mean", kImageNetMean},
      {"rgb_std", kImageNetStd},
      {"rgb_static_pad", 10},
      {"rgb_gripper_pad", 4},
      {"lr_max", optimizer.lr()},
      {"weight_decay", optimizer.weight_decay()},
      {"num_epochs", 20},
      {"num_warmup_epochs", 1},
      {"save_epochs", 1},
      {"print_steps", 100},
      {"bs_per_gpu", manifest.job().train().micro_batch_size()},
      {"gradient_accumulation_steps", 1},
      {"workers_per_gpu", manifest.job().data().loader_threads()},
      {"prefetch_factor", 2},
      {"compile_model", false},
      {"device", "cuda"},
      {"evaluate_during_training", false},
      {"record_evaluation_video", false},
      {"num_sequences", 1000},
      {"ep_len", 360}};
}

bool HasUpstreamsEncoders(const Settings& settings) {
  const auto sizes = [](const Settings& of) {
    const Settings::Text& text = of.text();
    return std::vector{of.vision().depth(),     of.vision().hidden_size(),
                       of.vision().num_heads(), of.vision().image_size(),
                       of.patch_size(),         of.decoder_depth(),
                       of.decoder_heads(),      of.dino().depth(),
                       of.dino().hidden_size(), of.dino().num_heads(),
                       of.dino().patch_size(),  text.depth(),
                       text.hidden_size(),      text.num_heads(),
                       text.context_length()};
  };
  constexpr int kClipVocabulary = 49408;
  return sizes(settings) == sizes(Settings()) &&
         settings.text().vocab_size() == kClipVocabulary;
}

bool IsShapedAsCalvin(const v1::DatasetProfile& robot) {
  return WidthOf(robot, kAction) == 7 && WidthOf(robot, kState) == 7 &&
         std::ranges::count_if(robot.features(), &v1::Feature::has_camera) == 2;
}

bool IsNormalized(const v1::DatasetProfile& robot) {
  return std::ranges::any_of(robot.features(), [](const v1::Feature& feature) {
    return feature.vector().normalization() != v1::Normalization::IDENTITY;
  });
}

std::vector<std::string> UpstreamWarnings(const v1::Manifest& manifest,
                                          const Settings& settings) {
  const v1::DataProfile& data = manifest.data();
  std::vector<std::string> warnings;
  const auto warn_if = [&](bool holds, const char* text) {
    if (holds) warnings.emplace_back(text);
  };
  warn_if(!std::ranges::all_of(data.datasets(), IsShapedAsCalvin) ||
              !settings.binary_gripper() || !settings.binary_gripper_state(),
          "Upstream's code is written for CALVIN's robot: two cameras, and six "
          "elements with a binary gripper. Use `vlactl serve` for this one.");
  warn_if(std::ranges::any_of(data.datasets(), IsNormalized),
          "Upstream does not normalise the state and the actions. The "
          "statistics are in manifest.json.");
  warn_if(!HasUpstreamsEncoders(settings),
          "Upstream's code has CLIP's tokenizer and the sizes of the released "
          "encoders and decoder written into it. Change them there.");
  warn_if(
      !settings.rgb_antialias() || !manifest.job().data().image_size().empty(),
      "Upstream resizes the pictures once, and with antialiasing.");
  warn_if(HasAbsoluteActions(manifest.job()),
          "Upstream's evaluator takes every action for a relative one.");
  return warnings;
}

absl::Status WritePth(const StoredTensors& weights, const fs::path& path) {
  TensorMap outline;
  for (const auto& [name, stored] : weights)
    outline[name] = at::empty({}, stored.type()).expand(stored.shape());
  VLA_ASSIGN_OR_RETURN(FileWriter file, FileWriter::Create(path));
  VLA_RETURN_IF_ERROR(WriteTorchFile(
      outline, [&](const std::string& name) { return weights.at(name).Read(); },
      file, "state_dict"));
  return file.Sync();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteUpstreamFiles(
    v1::Manifest& manifest, const StoredTensors& weights, const Assets& assets,
    const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(const Settings settings, SettingsFromAssets(assets));
  const std::string name = settings.has_dino() ? "AR_0.pth" : "GR1_0.pth";
  VLA_RETURN_IF_ERROR(WritePth(weights, folder / name));
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      folder / "configs.json",
      UpstreamConfig(manifest, settings, name).dump(2) + "\n"));
  ForgetPaths(*manifest.mutable_job()->mutable_model()->mutable_gr1());
  return UpstreamWarnings(manifest, settings);
}

}  // namespace vla::gr1

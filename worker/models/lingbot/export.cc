#include "worker/models/lingbot/export.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "worker/models/lingbot/config.h"
#include "worker/models/lingbot/statistics.h"
#include "worker/models/sources.h"

namespace vla::lingbot {
namespace {

using hf::Json;
using Files = std::map<std::string, std::string>;

// Upstream tells the model's class by "qwen2" in this path.
constexpr char kVlmFolder[] = "qwen2.5-vl";

std::string Text(const Json& json) { return json.dump(2) + "\n"; }

// Upstream reads it as LeRobot's configuration of pi0, and refuses other keys.
Json PolicyJson(const Settings& settings) {
  return {
      {"type", "pi0"},
      {"chunk_size", settings.chunk_size()},
      {"n_action_steps", settings.chunk_size()},
      {"max_state_dim", settings.max_state_dim()},
      {"max_action_dim", settings.max_action_dim()},
      {"resize_imgs_with_padding", {settings.img_size(), settings.img_size()}},
      {"tokenizer_max_length", settings.tokenizer_max_length()},
      {"proj_width", settings.expert().hidden_size()},
      {"num_steps", settings.num_steps()},
      {"freeze_vision_encoder", settings.freeze_vision_encoder()},
      {"train_expert_only", settings.train_expert_only()}};
}

Json DepthJson(const Settings& settings) {
  if (!settings.has_align_params()) return Json::object();
  const Settings::Depth& depth = settings.align_params();
  return {{"mode", "query"},
          {"num_task_tokens", depth.num_task_tokens()},
          {"depth_loss_weight", depth.depth_loss_weight()},
          {"llm",
           {{"dim_out", settings.decoder().hidden_size()},
            {"image_token_size", TokensAcross(settings)},
            {"image_input_size", settings.img_size()}}},
          {"depth",
           {{"model_type", "MoRGBD"},
            {"num_layers", depth.num_layers()},
            {"num_heads", depth.num_heads()},
            {"dim_head", depth.dim_head()},
            {"ff_mult", depth.ff_mult()},
            {"num_backbone_tokens", depth.num_backbone_tokens()},
            {"token_size", std::lround(std::sqrt(depth.num_backbone_tokens()))},
            {"dim_out", depth.dim_out()},
            {"input_size", settings.img_size()}}}};
}

// The keys of upstream's training file that its server reads.
Json TrainingJson(const Settings& settings, const v1::DataProfile& data) {
  const bool old_norms =
      settings.adanorm_time() && !settings.split_gate_liner() &&
      !settings.nosplit_gate_liner() && !settings.final_norm_adanorm();
  return {
      {"model",
       {{"tokenizer_path", kVlmFolder},
        {"post_training", true},
        {"vocab_size", settings.vocab_size()},
        {"use_lm_head", false},
        {"adanorm_time", settings.adanorm_time()},
        {"old_adanorm", old_norms},
        {"split_gate_liner", settings.split_gate_liner()},
        {"nosplit_gate_liner", settings.nosplit_gate_liner()},
        {"separate_time_proj", settings.separate_time_proj()},
        {"final_norm_adanorm", settings.final_norm_adanorm()}}},
      {"data",
       {{"img_size", settings.img_size()},
        {"norm_type", "bounds_99_woclip"},
        {"norm_stats_file", kStatisticsFile}}},
      {"train",
       {{"action_dim", FindFeature(data, kAction)->vector().width()},
        {"max_action_dim", settings.max_action_dim()},
        {"max_state_dim", settings.max_state_dim()},
        {"chunk_size", settings.chunk_size()},
        {"tokenizer_max_length", settings.tokenizer_max_length()},
        {"loss_type", settings.loss_type() == Settings::FM ? "fm" : "L1_fm"},
        {"norm_qkv", settings.norm_qkv()},
        {"use_ki", settings.use_ki()},
        {"vlm_causal", settings.vlm_causal()},
        {"enable_expert_vision", settings.enable_expert_vision()},
        {"expert_vision_type",
         settings.enable_expert_vision() ? Json("dinov3_vitb16") : Json()},
        {"align_params", DepthJson(settings)}}}};
}

// A folder of Qwen2.5-VL without its weights.
Files VlmFiles(const Settings& settings, const Tokenizer& tokenizer) {
  Files files = tokenizer.Files({{"tokenizer_class", "Qwen2Tokenizer"},
                                 {"eos_token", "<|im_end|>"},
                                 {"pad_token", "<|endoftext|>"}});
  Json config = qwen::ConfigJson(settings.decoder(), settings.vision());
  config["vocab_size"] = settings.vocab_size();
  files[kConfigFile] = Text(config);
  const int area = settings.img_size() * settings.img_size();
  files["preprocessor_config.json"] =
      Text(qwen::PreprocessorJson(settings.vision(), area, area));
  return files;
}

bool HasUpstreamsExpert(const Settings& settings) {
  const v1::QwenDecoder& decoder = settings.decoder();
  return settings.expert().hidden_size() == 768 &&
         settings.expert().intermediate_size() == 2752 &&
         decoder.num_hidden_layers() == 36 && decoder.hidden_size() == 2048 &&
         decoder.num_attention_heads() == 16 &&
         decoder.num_key_value_heads() == 2;
}

std::vector<std::string> Warnings(const v1::Manifest& manifest,
                                  const Settings& settings) {
  std::set<std::string> warnings;
  const auto warn_if = [&](bool holds, const char* text) {
    if (holds) warnings.insert(text);
  };
  for (const v1::DatasetProfile& dataset : manifest.data().datasets()) {
    for (const v1::Feature& feature : dataset.features()) {
      warn_if(
          !feature.vector().origins().empty(),
          "The actions are relative. Outside vlactl, add the state to them.");
      warn_if(!feature.vector().slots().empty(),
              "Outside vlactl, place the normalised vectors as "
              "data.state_layout and data.action_layout do.");
    }
  }
  warn_if(manifest.data().datasets_size() > 1,
          "There is no norm_stats.json, which is for one robot. For that, "
          "export with --dataset.");
  warn_if(std::ranges::any_of(
              manifest.job().data().image_size(),
              [&](int side) { return side != settings.img_size(); }),
          "Outside vlactl, first resize the pictures to data.image_size.");
  warn_if(!HasUpstreamsExpert(settings) ||
              settings.decoder().rope_theta() != kRotaryBase,
          "Upstream's code has the released expert's sizes and rotary base "
          "written into it. Change them there to run this policy.");
  warn_if(settings.norm_qkv(),
          "Upstream loads the norms of norm_qkv, but never applies them.");
  warn_if(settings.enable_expert_vision(),
          "Upstream's server gives no pictures to the expert's encoder.");
  warn_if(settings.has_align_params(),
          "Upstream draws its depth queries at random, and refuses the trained "
          "ones in model.depth_align_embs. Make that a parameter there.");
  return {warnings.begin(), warnings.end()};
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteUpstreamFolder(
    v1::Manifest& manifest, const Assets& assets, const fs::path& folder) {
  const v1::DataProfile& data = manifest.data();
  VLA_ASSIGN_OR_RETURN(const Settings settings,
                       SettingsFromAssets(manifest.job(), data, assets));
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer, TokenizerFromAssets(assets));
  // JSON is YAML.
  Files files = {{kConfigFile, Text(PolicyJson(settings))},
                 {"lingbotvla_cli.yaml", Text(TrainingJson(settings, data))}};
  if (data.datasets_size() == 1)
    files[kStatisticsFile] = Text(StatisticsJson(data.datasets(0)));
  for (auto& [name, content] : VlmFiles(settings, tokenizer))
    files[fs::path(kVlmFolder) / name] = std::move(content);
  VLA_RETURN_IF_ERROR(MakeFolders(folder / kVlmFolder));
  for (const auto& [name, content] : files)
    VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / name, content));
  ForgetPaths(*manifest.mutable_job()->mutable_model()->mutable_lingbot());
  return Warnings(manifest, settings);
}

}  // namespace vla::lingbot

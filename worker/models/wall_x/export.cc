#include "worker/models/wall_x/export.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_replace.h"
#include "worker/models/normalizer.h"
#include "worker/models/wall_x/vocabulary.h"
#include "worker/weights/torch_writer.h"

namespace vla::wall_x {
namespace {

using hf::Json;
using Files = std::map<std::string, std::string>;

std::string Text(const Json& json) { return json.dump(2) + "\n"; }

// Upstream's key for each data set. PyTorch allows no dot in it.
std::vector<std::string> RobotKeys(const v1::DataProfile& data) {
  std::vector<std::string> keys;
  for (const v1::DatasetProfile& dataset : data.datasets()) {
    const bool own_robot = !dataset.robot().empty() &&
                           std::ranges::count(data.datasets(), dataset.robot(),
                                              &v1::DatasetProfile::robot) == 1;
    keys.push_back(absl::StrReplaceAll(
        own_robot ? dataset.robot() : dataset.name(), {{".", "_"}}));
  }
  return keys;
}

// A state dictionary with min.ROBOT and delta.ROBOT.
std::string NormalizerFile(const v1::DataProfile& data, const char* feature,
                           const Layout& layout) {
  TensorMap tensors;
  const std::vector<std::string> keys = RobotKeys(data);
  for (int i = 0; i < data.datasets_size(); ++i) {
    if (data.datasets(i).conversations()) continue;
    // What the robot lacks stays zero.
    const at::Tensor lows = at::full({WidthOf(layout)}, -1.0F);
    const at::Tensor spans = at::full_like(lows, 2);
    if (const v1::Feature* own = FindFeature(data.datasets(i), feature)) {
      const Normalizer normalizer(own->vector());
      const at::Tensor slots = SlotsOf(own->vector());
      lows.index_copy_(0, slots, normalizer.center() - normalizer.divisor());
      spans.index_copy_(0, slots, 2 * normalizer.divisor());
    }
    tensors["min." + keys[i]] = lows;
    tensors["delta." + keys[i]] = spans;
  }
  return TorchFileBytes(tensors);
}

// The keys of upstream's training file that its inference reads.
Json TrainingJson(const Config& config) {
  const Json model = ConfigJson(config);
  const v1::WallXSettings& settings = config.settings;
  Json resolutions = Json::object();
  for (const Camera& camera : config.cameras)
    resolutions[camera.feature] = camera.resolution;
  return {{"model_type", "wall-oss"},
          {"use_fast_tokenizer", !config.flow()},
          {"dof_config", model.at("dof_config")},
          {"agent_pos_config", model.at("agent_pos_config")},
          {"data",
           {{"action_horizon", settings.action_horizon()},
            {"action_horizon_flow", settings.action_horizon()},
            {"use_state_string_representation",
             settings.use_state_string_representation()},
            {"state_bins", settings.state_bins()},
            {"resolution", resolutions}}}};
}

Files TokenizerFiles(const Vocabulary& vocabulary) {
  Files files =
      vocabulary.chat.tokenizer().Files({{"tokenizer_class", "Qwen2Tokenizer"},
                                         {"eos_token", "<|im_end|>"},
                                         {"pad_token", "<|endoftext|>"},
                                         {"padding_side", "left"}});
  if (!vocabulary.fast) return files;
  std::string& config = files.at("tokenizer_config.json");
  nlohmann::json json = nlohmann::json::parse(config);
  json["action_token_start_index"] = vocabulary.first_fast_id;
  json["action_token_vocab_size"] = vocabulary.fast->vocab_size();
  config = json.dump(2);
  for (const auto& [name, content] : vocabulary.fast->Files())
    files["action_tokenizer/" + name] = content;
  return files;
}

std::vector<std::string> Warnings(const v1::Manifest& manifest,
                                  const Config& config) {
  std::set<std::string> warnings;
  for (const v1::DatasetProfile& dataset : manifest.data().datasets()) {
    for (const v1::Feature& feature : dataset.features()) {
      if (feature.has_vector() && !feature.vector().clip()) {
        warnings.insert(absl::StrCat(
            "Upstream holds the normalised ", feature.name(),
            " within [-1, 1], and this policy was trained without that."));
      }
      if (!feature.vector().origins().empty()) {
        warnings.insert(
            "The actions are relative. Outside vlactl, add the state to them.");
      }
    }
  }
  if (!manifest.job().data().image_size().empty()) {
    warnings.insert(
        "Outside vlactl, first resize the pictures to data.image_size.");
  }
  const v1::WallXSettings& settings = config.settings;
  if (settings.attention_moe() || settings.causal_action_attention_mask() ||
      settings.use_state_string_representation() ||
      settings.action_hidden_size() != settings.decoder().hidden_size()) {
    warnings.insert(
        "LeRobot's wall_x cannot run this policy: it lacks attention_moe, "
        "causal_action_attention_mask, use_state_string_representation and "
        "action_hidden_size.");
  }
  return {warnings.begin(), warnings.end()};
}

// What they named is in the folder, which may be published.
void ForgetPaths(v1::WallXSettings& settings) {
  settings.clear_config_path();
  settings.clear_tokenizer_path();
  settings.clear_action_tokenizer_path();
  settings.clear_norm_stats_path();
  settings.clear_robots();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteUpstreamFolder(
    v1::Manifest& manifest, const Assets& assets, const fs::path& folder) {
  const v1::DataProfile& data = manifest.data();
  VLA_ASSIGN_OR_RETURN(const Config config,
                       ConfigFromAssets(manifest.job(), data, assets));
  VLA_ASSIGN_OR_RETURN(const Vocabulary vocabulary,
                       Vocabulary::FromAssets(assets, config));
  Files files = TokenizerFiles(vocabulary);
  files[kConfigFile] = assets.at(kConfigFile);
  files["preprocessor_config.json"] = Text(qwen::PreprocessorJson(
      config.settings.vision(), config.settings.min_pixels(),
      config.settings.max_pixels()));
  // JSON is YAML.
  files["config.yml"] = Text(TrainingJson(config));
  files["normalizer_action.pth"] =
      NormalizerFile(data, kAction, config.actions);
  files["normalizer_propri.pth"] = NormalizerFile(data, kState, config.states);
  for (const auto& [name, content] : files) {
    VLA_RETURN_IF_ERROR(MakeFolders((folder / name).parent_path()));
    VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / name, content));
  }
  ForgetPaths(*manifest.mutable_job()->mutable_model()->mutable_wall_x());
  return Warnings(manifest, config);
}

}  // namespace vla::wall_x

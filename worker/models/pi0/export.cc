#include "worker/models/pi0/export.h"

#include <algorithm>
#include <array>
#include <utility>

#include "worker/models/lerobot_folder.h"
#include "worker/models/pi0/config.h"
#include "worker/models/sources.h"

namespace vla::pi0 {
namespace {

constexpr int kReleasedVocabulary = 257152;

constexpr auto kRobotAxes =
    std::to_array<RobotAxis>({{"model.state_proj.weight", kState, 1},
                              {"model.action_in_proj.weight", kAction, 1},
                              {"model.action_out_proj.weight", kAction, 0},
                              {"model.action_out_proj.bias", kAction, 0}});

// LeRobot pads a vector at its end, so the robot's elements move to the front.
absl::Status PutRobotFirst(const v1::DatasetProfile& robot,
                           StoredTensors& weights) {
  for (const auto& [name, feature, axis] : kRobotAxes) {
    const v1::Feature* own = FindFeature(robot, feature);
    if (!own || own->vector().slots().empty() || !weights.contains(name))
      continue;
    VLA_ASSIGN_OR_RETURN(const at::Tensor tensor, weights.at(name).Read());
    const at::Tensor slots = SlotsOf(own->vector());
    const at::Tensor others = at::ones({tensor.size(axis)})
                                  .index_fill_(0, slots, 0)
                                  .nonzero()
                                  .squeeze(1);
    weights.at(name) = StoredTensor::Holding(
        tensor.index_select(axis, at::cat({slots, others})));
  }
  return absl::OkStatus();
}

// LeRobot's loader wants both towers' heads, though it uses neither.
absl::Status AddHeads(const Settings& settings, StoredTensors& weights) {
  weights.emplace(absl::StrCat(kPaliGemma, "lm_head.weight"),
                  weights.at(absl::StrCat(kGemma, "embed_tokens.weight")));
  const int64_t rows = settings.decoder().vocab_size();
  const int64_t width = settings.expert().hidden_size();
  const auto zeros = [](int64_t /*offset*/, std::span<char> out) {
    std::ranges::fill(out, 0);
    return absl::OkStatus();
  };
  VLA_ASSIGN_OR_RETURN(
      StoredTensor head,
      StoredTensor::Create({at::kFloat, {rows, width}}, zeros,
                           rows * width * static_cast<int64_t>(sizeof(float))));
  weights.emplace(absl::StrCat(kExpert, "lm_head.weight"), std::move(head));
  return absl::OkStatus();
}

LeRobotPolicy Describe(const v1::Job& job, const Settings& settings) {
  LeRobotPolicy policy = {
      .config = {{"type", TypeOf(job)},
                 {"n_obs_steps", 1},
                 {"chunk_size", settings.chunk_size()},
                 {"n_action_steps", settings.n_action_steps()},
                 {"num_inference_steps", settings.num_inference_steps()},
                 {"time_sampling_beta_alpha",
                  settings.time_sampling_beta_alpha()},
                 {"time_sampling_scale", settings.time_sampling_scale()},
                 {"time_sampling_offset", settings.time_sampling_offset()},
                 {"max_action_dim", settings.max_action_dim()},
                 {"image_resolution",
                  {settings.image_resolution(), settings.image_resolution()}},
                 {"tokenizer_max_length", settings.tokenizer_max_length()},
                 {"freeze_vision_encoder", settings.freeze_vision_encoder()},
                 {"train_expert_only", settings.train_expert_only()}},
      .imagenet_pictures = false,
      .cameras = {settings.cameras().begin(), settings.cameras().end()}};
  if (settings.has_max_state_dim())
    policy.config["max_state_dim"] = settings.max_state_dim();
  if (const std::string variant = VariantOf(settings.expert());
      !variant.empty())
    policy.config["action_expert_variant"] = variant;
  policy.last_steps.emplace_back(
      IsPi05(job) ? "pi05_prepare_state_tokenizer_processor_step"
                  : "pi0_new_line_processor",
      hf::Json::object());
  policy.last_steps.emplace_back(
      "tokenizer_processor",
      hf::Json{{"tokenizer_name", kReleasedTokenizer},
               {"max_length", settings.tokenizer_max_length()},
               {"padding", "max_length"},
               {"padding_side", "right"},
               {"truncation", true}});
  return policy;
}

bool HasLeRobotsSizes(const Settings& settings) {
  Settings released = ReleasedSizes();
  released.mutable_decoder()->set_vocab_size(kReleasedVocabulary);
  return hf::FieldsAsJson(settings.decoder()) ==
             hf::FieldsAsJson(released.decoder()) &&
         hf::FieldsAsJson(settings.vision()) ==
             hf::FieldsAsJson(released.vision()) &&
         settings.patch_size() == released.patch_size() &&
         !VariantOf(settings.expert()).empty();
}

void WarnOfLimits(const Settings& settings, const Tokenizer& tokenizer,
                  const v1::DataProfile& data,
                  std::vector<std::string>& warnings) {
  if (!HasLeRobotsSizes(settings)) {
    warnings.emplace_back(
        "LeRobot builds this policy only at the released sizes, and goes on "
        "with random weights "
        "when a file does not fit. Use `vlactl serve`.");
  }
  if (tokenizer.size() < kReleasedVocabulary ||
      tokenizer.leading_tokens().empty()) {
    warnings.emplace_back(
        "The tokenizer is not PaliGemma's. For LeRobot, set tokenizer_name in "
        "policy_preprocessor.json to this folder.");
  }
  if (settings.cameras().empty() || !FindFeature(data, kState)) {
    warnings.push_back(
        absl::StrCat("LeRobot cannot run this policy without a camera and ",
                     kState, ". Use `vlactl serve`."));
  }
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Export(v1::Manifest& manifest,
                                                StoredTensors& weights,
                                                const Assets& assets,
                                                const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(const v1::DatasetProfile robot,
                       ReduceToOneRobot(*manifest.mutable_data()));
  VLA_RETURN_IF_ERROR(PutRobotFirst(robot, weights));
  // The assets have what these named, and the robot may lack a listed camera.
  v1::ModelSettings& model = *manifest.mutable_job()->mutable_model();
  Settings& given =
      model.has_pi05() ? *model.mutable_pi05() : *model.mutable_pi0();
  given.clear_tokenizer_path();
  given.clear_cameras();

  VLA_ASSIGN_OR_RETURN(
      const Settings settings,
      SettingsFromAssets(manifest.job(), manifest.data(), assets));
  VLA_RETURN_IF_ERROR(AddHeads(settings, weights));
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer, TokenizerFromAssets(assets));
  constexpr char kTokenizerConfig[] = "tokenizer_config.json";
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      folder / kTokenizerConfig,
      tokenizer.Files({{"pad_token", "<pad>"}}).at(kTokenizerConfig)));
  VLA_ASSIGN_OR_RETURN(
      std::vector<std::string> warnings,
      WriteLeRobotFolder(manifest, Describe(manifest.job(), settings), folder));
  WarnOfLimits(settings, tokenizer, manifest.data(), warnings);
  return warnings;
}

}  // namespace vla::pi0

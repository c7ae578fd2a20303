#include "worker/models/foreact/export.h"

#include "worker/models/foreact/autoencoder.h"
#include "worker/models/foreact/part_configs.h"
#include "worker/models/sources.h"
#include "worker/weights/weights_writer.h"

namespace vla::foreact {
namespace {

// Upstream builds each part from the folder that an id names, before it reads
// the weights. It tells Sana by that word in the id.
struct PartIds {
  std::string gemma;
  std::string sana;
};

constexpr char kChatTemplate[] =
    "{{ bos_token }}{% for turn in messages %}<start_of_turn>{{ turn.role }}\n"
    "{{ turn.content | trim }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}";

bool HasReleasedParts(const Settings& settings) {
  const Settings released = ReleasedSettings();
  return std::ranges::all_of(std::array{TextEncoderJson, AutoencoderJson,
                                        TransformerJson, SchedulerJson},
                             [&](const auto describe) {
                               return describe(settings) == describe(released);
                             });
}

hf::Json UpstreamJson(const Settings& settings, const PartIds& ids) {
  const int64_t compression = CompressionOf(settings.vae());
  hf::Json names = hf::Json::array();
  hf::Json sizes = hf::Json::array();
  for (const Settings::View& view : settings.views()) {
    names.push_back(view.name());
    sizes.push_back({view.size(0) / compression, view.size(1) / compression});
  }
  return {{"architectures", {"VisualForesight"}},
          {"model_type", "visualforesight"},
          {"mllm_id", ids.gemma},
          {"diffusion_model_id", ids.sana},
          {"vae_id", ids.sana},
          {"noise_scheduler_id", ids.sana},
          {"scheduler_id", ids.sana},
          {"system_prompt", settings.system_prompt()},
          {"max_input_text_tokens", settings.max_input_text_tokens()},
          {"in_channels", settings.vae().latent_channels()},
          {"vae_downsample_f", compression},
          {"input_size", sizes[0]},
          {"view_names", names},
          {"view_latent_sizes", sizes},
          {"_gradient_checkpointing", false},
          {"modules_to_freeze", hf::Json::array({kAutoencoder, kTextEncoder})},
          {"modules_to_unfreeze", hf::Json::array()}};
}

absl::Status WritePart(const StoredTensors& weights, std::string_view module,
                       const hf::Json& config, const fs::path& folder) {
  StoredTensors own;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : weights) {
    if (IsWithin(name, module))
      own.emplace(names.emplace_back(name.substr(module.size() + 1)), tensor);
  }
  VLA_RETURN_IF_ERROR(MakeFolders(folder));
  VLA_RETURN_IF_ERROR(
      WriteFileAtomically(folder / kConfigFile, hf::Dump(config)));
  return WriteWeights(
             own, names,
             {.stem =
                  module == kTextEncoder ? "model" : "diffusion_pytorch_model"},
             folder)
      .status();
}

absl::Status WriteParts(const Settings& settings, const StoredTensors& weights,
                        const Assets& assets, const fs::path& gemma,
                        const fs::path& sana) {
  VLA_RETURN_IF_ERROR(
      WritePart(weights, kTextEncoder, TextEncoderJson(settings), gemma));
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer, TokenizerFromAssets(assets));
  for (const auto& [name, content] :
       tokenizer.Files({{"tokenizer_class", "PreTrainedTokenizerFast"},
                        {"bos_token", "<bos>"},
                        {"pad_token", "<pad>"},
                        {"chat_template", kChatTemplate}}))
    VLA_RETURN_IF_ERROR(WriteFileAtomically(gemma / name, content));
  VLA_RETURN_IF_ERROR(WritePart(weights, kAutoencoder,
                                AutoencoderJson(settings), sana / "vae"));
  VLA_RETURN_IF_ERROR(WritePart(
      weights, kTransformer, TransformerJson(settings), sana / "transformer"));
  VLA_RETURN_IF_ERROR(MakeFolders(sana / "scheduler"));
  return WriteFileAtomically(sana / "scheduler/scheduler_config.json",
                             hf::Dump(SchedulerJson(settings)));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteUpstreamFolder(
    v1::Manifest& manifest, const StoredTensors& weights, const Assets& assets,
    const fs::path& folder) {
  VLA_ASSIGN_OR_RETURN(
      const Settings settings,
      SettingsFromAssets(manifest.job(), manifest.data(), assets));
  ForgetPaths(*manifest.mutable_job()->mutable_model()->mutable_foreact());
  std::vector<std::string> warnings;
  if (settings.objective() == Settings::AUTOENCODER) {
    VLA_RETURN_IF_ERROR(WritePart(weights, kAutoencoder,
                                  AutoencoderJson(settings), folder / "vae"));
    return warnings;
  }
  PartIds ids = {"google/gemma-2-2b-it",
                 "Efficient-Large-Model/Sana_1600M_512px_diffusers"};
  if (!HasReleasedParts(settings)) {
    ids = {"gemma", "Sana"};
    VLA_RETURN_IF_ERROR(WriteParts(settings, weights, assets,
                                   folder / ids.gemma, folder / ids.sana));
    warnings.emplace_back(
        "The parts are not the released ones, so config.json names the folders "
        "gemma and Sana beside it. Start upstream's code there, or make those "
        "paths absolute.");
  }
  if (settings.gemma2().soft_capping())
    warnings.emplace_back(
        "Upstream's attention does not apply gemma2.soft_capping.");
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      folder / kConfigFile, hf::Dump(UpstreamJson(settings, ids))));
  return warnings;
}

}  // namespace vla::foreact

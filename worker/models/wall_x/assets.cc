#include "worker/models/wall_x/assets.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "worker/models/flow_matching.h"
#include "worker/models/wall_x/batcher.h"
#include "worker/models/wall_x/sources.h"
#include "worker/models/wall_x/statistics.h"
#include "worker/text/unicode.h"

namespace vla::wall_x {
namespace {

absl::StatusOr<Tokenizer> ChooseText(const v1::Job& job, const Config& config,
                                     const SampleSource& samples) {
  TokenizerChoice choice = {
      .section = "model.wall_x",
      .tokenizer_path = config.settings.tokenizer_path(),
      .fitted_vocab_size = config.settings.fitted_vocab_size(),
      .pretrained = std::ranges::any_of(
          job.pretrained(),
          [](const v1::Pretrained& entry) {
            return entry.into().empty() || entry.into().starts_with("model");
          }),
      .phrases = {qwen::kDefaultSystemTurn, qwen::kAssistantRole,
                  kObservationWords, kInstructionWords, kRequestWords},
      .before_task = " ",
      .special_tokens = qwen::SpecialTokens()};
  for (const Camera& camera : config.cameras)
    choice.phrases.push_back(text::RepairUtf8(CameraWords(camera)));
  return ChooseTokenizer(job, choice, samples);
}

absl::StatusOr<FastTokenizer> ReadFast(const fs::path& pieces,
                                       const fs::path& scaling) {
  VLA_ASSIGN_OR_RETURN(const std::string pieces_json,
                       ReadFile(pieces, Tokenizer::kMaxFileBytes));
  VLA_ASSIGN_OR_RETURN(const std::string scaling_json,
                       ReadFile(scaling, kMaxConfigBytes));
  return WithContext(FastTokenizer::FromJson(pieces_json, scaling_json),
                     pieces.parent_path().string());
}

absl::StatusOr<FastTokenizer> FitFast(const v1::WallXSettings& settings,
                                      const SampleSource& source,
                                      const v1::DataProfile& data) {
  const Embodiments embodiments(data);
  // No chunk within [-1, 1] has a lower coefficient than this one.
  std::vector<ActionRows> chunks = {
      {1, std::vector<float>(settings.action_horizon(), -1)}};
  VLA_RETURN_IF_ERROR(SkimEvenly(source, false, [&](Samples samples) {
    embodiments.Normalize(at::tensor(samples.datasets), samples.tensors);
    const at::Tensor actions = HeldActions(samples.tensors);
    const at::Tensor present = ~samples.tensors.at(AbsentKey(kAction));
    for (int64_t i = 0; i < actions.size(0); ++i)
      chunks.push_back(PresentRows(actions[i], present[i]));
  }));
  FastFitOptions options;
  if (settings.has_action_scale()) options.scale = settings.action_scale();
  if (settings.has_action_vocab_size())
    options.vocab_size = settings.action_vocab_size();
  return WithContext(FastTokenizer::Fit(chunks, options), "model.wall_x");
}

absl::StatusOr<FastTokenizer> ChooseFast(const v1::Job& job,
                                         const Tokenizer& text,
                                         const SampleSource& samples,
                                         const v1::DataProfile& data) {
  const v1::WallXSettings& settings = job.model().wall_x();
  if (settings.has_action_scale() || settings.has_action_vocab_size()) {
    if (!settings.has_action_tokenizer_path())
      return FitFast(settings, samples, data);
    return absl::InvalidArgumentError(
        "model.wall_x: action_scale and action_vocab_size are for fitting a "
        "tokenizer; remove them, or action_tokenizer_path");
  }
  if (settings.has_action_tokenizer_path()) {
    const fs::path folder = settings.action_tokenizer_path();
    return ReadFast(folder / "tokenizer.json",
                    folder / "processor_config.json");
  }
  if (const auto source = SourceWith(job, kFastTokenizerFile))
    return ReadFast(*source / kFastTokenizerFile, *source / kFastConfigFile);
  if (!text.IdOf(FastTokenName(0)).ok())
    return FitFast(settings, samples, data);
  return absl::FailedPreconditionError(
      "the pretrained model has FAST tokens, but not their tokenizer. Name it "
      "in model.wall_x.action_tokenizer_path (Wall-OSS used "
      "hf://physical-intelligence/fast), or set action_vocab_size to fit a new "
      "one.");
}

std::string ConfigText(const Config& config, const qwen::Chat& chat) {
  hf::Json json = ConfigJson(config);
  json["vocab_size"] = chat.tokenizer().size();
  json["bos_token_id"] = json["pad_token_id"] = chat.ids().pad;
  json["eos_token_id"] = chat.ids().turn_end;
  json["vision_start_token_id"] = chat.ids().vision_start;
  json["vision_end_token_id"] = chat.ids().vision_end;
  json["image_token_id"] = chat.ids().picture;
  return json.dump(2) + "\n";
}

}  // namespace

absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const Config source, ReadSourceConfig(job));
  VLA_ASSIGN_OR_RETURN(const Config config, Complete(job, data, source));
  VLA_RETURN_IF_ERROR(ApplyStatisticsFiles(config, data));
  VLA_ASSIGN_OR_RETURN(Tokenizer text, ChooseText(job, config, samples));

  Assets assets;
  int64_t fast_tokens = 0;
  if (!config.flow()) {
    VLA_ASSIGN_OR_RETURN(const FastTokenizer fast,
                         ChooseFast(job, text, samples, data));
    const auto files = fast.Files();
    assets[kFastTokenizerFile] = files.at("tokenizer.json");
    assets[kFastConfigFile] = files.at("processor_config.json");
    fast_tokens = fast.vocab_size();
  }
  VLA_ASSIGN_OR_RETURN(text, text.WithSpecialTokens(AddedTokens(fast_tokens)));
  assets[kTokenizerFile] = text.ToJson();
  VLA_ASSIGN_OR_RETURN(const qwen::Chat chat,
                       qwen::Chat::Create(text, config.token_side()));
  assets[kConfigFile] = ConfigText(config, chat);
  return assets;
}

}  // namespace vla::wall_x

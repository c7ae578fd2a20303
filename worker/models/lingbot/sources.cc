#include "worker/models/lingbot/sources.h"

#include <algorithm>
#include <string_view>

#include "common/base/proto_json.h"
#include "worker/models/lingbot/batcher.h"
#include "worker/models/lingbot/statistics.h"
#include "worker/models/sources.h"

namespace vla::lingbot {
namespace {

// Qwen2.5-VL's table is longer than its tokenizer.
constexpr int kReleasedVocabulary = 151936;
constexpr double kFreshDepthRate = 10;

struct Source {
  // What the model inherits.
  Settings settings;
  // Not LingBot-VLA, but its VLM alone.
  bool is_vlm = false;
};

absl::StatusOr<Settings> Read(
    const fs::path& path, absl::StatusOr<Settings> parse(std::string_view)) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxConfigBytes));
  return WithContext(parse(text), path.string());
}

absl::StatusOr<Source> ReadSource(const v1::Job& job) {
  const Settings& given = job.model().lingbot();
  Source source;
  if (const auto ours = SourceWith(job, kSettingsFile)) {
    VLA_ASSIGN_OR_RETURN(source.settings,
                         Read(*ours / kSettingsFile, ReadSettings));
  } else if (const auto folder = SourceWith(job, kConfigFile)) {
    const auto config = Read(*folder / kConfigFile, ReadConfig);
    // `config_path` is the remedy for a file that cannot be used.
    if (!given.has_config_path()) VLA_RETURN_IF_ERROR(config.status());
    source.settings = config.value_or(Settings());
    source.is_vlm = source.settings.has_decoder();
  }
  if (given.has_config_path()) {
    VLA_ASSIGN_OR_RETURN(
        const Settings vlm,
        Read(FileIn(given.config_path(), kConfigFile), ReadConfig));
    source.settings.clear_decoder();
    source.settings.clear_vision();
    source.settings.MergeFrom(vlm);
  }
  return source;
}

bool LoadsEmbeddings(const v1::Job& job) {
  const std::string table = absl::StrCat(kVlm, "model.embed_tokens.weight");
  return std::ranges::any_of(job.pretrained(),
                             [&](const v1::Pretrained& entry) {
                               return table.starts_with(entry.into());
                             });
}

bool IsPostTraining(const v1::Job& job, const Source& source) {
  const Settings& given = job.model().lingbot();
  return given.has_load_mode() ? given.load_mode() == Settings::POST_TRAINING
                               : LoadsEmbeddings(job) && !source.is_vlm;
}

absl::Status SettleVocabulary(const v1::Job& job, const Tokenizer& tokenizer,
                              Settings& settings) {
  if (!settings.has_vocab_size() && LoadsEmbeddings(job))
    settings.set_vocab_size(kReleasedVocabulary);
  VLA_ASSIGN_OR_RETURN(const int rows,
                       FitVocabulary("model.lingbot.vocab_size",
                                     settings.vocab_size(), tokenizer));
  settings.set_vocab_size(rows);
  return absl::OkStatus();
}

bool IsPlainQwen(const StoredTensors& tensors) {
  return std::ranges::any_of(tensors, [](const auto& entry) {
    return entry.first.starts_with("model.layers.") ||
           entry.first.starts_with("model.language_model.");
  });
}

void AllowFor(Settings::LoadMode mode, bool norm_qkv, LoadRules& rules) {
  const std::string towers = kTowers;
  Patterns missing;
  switch (mode) {
    case Settings::POST_TRAINING:
      return;
    case Settings::VLM_ONLY:
      // Of a whole LingBot-VLA, this sets aside all but the two encoders.
      rules.renames.push_back({"model.*", "unused.model.*"});
      for (const char* kept : {"qwenvl.*", "expert_visual.*"})
        rules.renames.push_back({"unused." + towers + kept, towers + kept});
      missing = {absl::StrCat(kExpert, "*"),
                 towers + "expert_visual_mlp.*",
                 "*.[qk]_layernorm.weight",
                 "model.state_proj.*",
                 "model.action_*",
                 "model.time_mlp_*",
                 "model.depth_*"};
      break;
    case Settings::INCREMENTAL:
      missing = {"*_proj.*", norm_qkv ? "*_layernorm.*" : "*gate*"};
      rules.fresh_if_resized = missing;
      break;
    case Settings::DEPTH_INCREMENTAL:
      missing = {absl::StrCat(kDepthHead, "*")};
      break;
    case Settings::PARTIAL:
      missing = {"*"};
      break;
  }
  rules.ignored = {"*"};
  std::ranges::copy(missing, std::back_inserter(rules.may_be_missing));
}

}  // namespace

absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    v1::DataProfile& data) {
  if (job.model().lingbot().has_load_mode() && job.pretrained().empty()) {
    return absl::InvalidArgumentError(
        "model.lingbot.load_mode needs an entry in `pretrained`; add one, or "
        "remove this key");
  }
  VLA_ASSIGN_OR_RETURN(Source source, ReadSource(job));
  source.settings.mutable_align_params()->set_lr_factor(
      IsPostTraining(job, source) ? 1 : kFreshDepthRate);
  VLA_ASSIGN_OR_RETURN(Settings settings, Complete(job, data, source.settings));
  if (settings.has_norm_stats_file()) {
    VLA_RETURN_IF_ERROR(WithContext(
        ApplyStatisticsFile(FileIn(settings.norm_stats_file(), kStatisticsFile),
                            data),
        "model.lingbot.norm_stats_file"));
  }
  VLA_ASSIGN_OR_RETURN(
      const Tokenizer tokenizer,
      ChooseTokenizer(job,
                      {.section = "model.lingbot",
                       .tokenizer_path = settings.tokenizer_path(),
                       .fitted_vocab_size = settings.fitted_vocab_size(),
                       .pretrained = LoadsEmbeddings(job),
                       .phrases = {kOpening},
                       .before_task = "",
                       .special_tokens = qwen::SpecialTokens()},
                      samples));
  VLA_RETURN_IF_ERROR(SettleVocabulary(job, tokenizer, settings));
  ForgetPaths(settings);
  VLA_ASSIGN_OR_RETURN(const std::string json, ToJson(settings));
  return Assets{{kSettingsFile, json}, {kTokenizerFile, tokenizer.ToJson()}};
}

std::map<std::string, v1::Pretrained> ExpertVisionSource(const v1::Job& job) {
  const Settings& given = job.model().lingbot();
  if (!given.has_expert_vision_path()) return {};
  v1::Pretrained entry;
  entry.set_path(given.expert_vision_path());
  entry.set_into(kExpertVision);
  return {{"model.lingbot.expert_vision_path", entry}};
}

absl::StatusOr<LoadRules> RulesForSource(const v1::Job& job,
                                         const PretrainedFile& file) {
  const std::string vlm = kVlm;
  const std::string encoder = absl::StrCat(kExpertVision, ".");
  // A file of the encoder may name its tensors at any of three depths.
  LoadRules rules = {.renames = {{"expert_visual.*", encoder + "*"},
                                 {encoder + "expert_visual.*", encoder + "*"},
                                 {encoder + encoder + "*", encoder + "*"}},
                     .ignored = {vlm + "lm_head.weight"},
                     // Upstream never saves its queries.
                     .may_be_missing = {kDepthQueries}};
  if (!file.entry.into().empty()) return rules;

  const bool plain = IsPlainQwen(file.tensors);
  if (plain) {
    // The first two are how transformers has named them since 4.52.
    rules.renames.insert(rules.renames.begin(),
                         {{"model.language_model.*", "model.*"},
                          {"model.visual.*", "visual.*"},
                          {"model.*", vlm + "model.*"},
                          {"visual.*", vlm + "visual.*"}});
  }
  VLA_ASSIGN_OR_RETURN(Source source, ReadSource(job));
  Settings& settings = source.settings;
  settings.set_load_mode(plain ? Settings::VLM_ONLY : Settings::POST_TRAINING);
  settings.MergeFrom(job.model().lingbot());
  AllowFor(settings.load_mode(), settings.norm_qkv(), rules);
  return rules;
}

}  // namespace vla::lingbot

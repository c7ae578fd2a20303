#include "worker/models/pi0/sources.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "worker/models/pi0/config.h"
#include "worker/models/pi0/inputs.h"
#include "worker/models/sources.h"

namespace vla::pi0 {
namespace {

absl::StatusOr<Settings> ReadSource(const v1::Job& job) {
  const auto ours = SourceWith(job, kSettingsFile);
  const auto folder = ours ? ours : SourceWith(job, kConfigFile);
  if (!folder) return Settings();
  const fs::path path = *folder / (ours ? kSettingsFile : kConfigFile);
  VLA_ASSIGN_OR_RETURN(const hf::Json json, hf::ReadConfigFile(path));
  return WithContext(ours ? ReadSettings(json) : ReadConfig(job, json),
                     path.string());
}

std::string TableName() { return absl::StrCat(kGemma, "embed_tokens.weight"); }

absl::StatusOr<Tokenizer> TokenizerFor(const v1::Job& job,
                                       const SampleSource& samples) {
  const Settings& given = GivenIn(job);
  const bool pretrained =
      std::ranges::any_of(job.pretrained(), [](const v1::Pretrained& entry) {
        return TableName().starts_with(entry.into());
      });
  absl::StatusOr<Tokenizer> tokenizer = ChooseTokenizer(
      job,
      {.section = "model." + TypeOf(job),
       .tokenizer_path = given.tokenizer_path(),
       .fitted_vocab_size = given.fitted_vocab_size(),
       .pretrained = pretrained,
       .phrases = IsPi05(job) ? Pi05Phrases() : std::vector<std::string>(),
       .before_task = IsPi05(job) ? " " : "",
       .special_tokens = {"<pad>"}},
      samples);
  if (!pretrained || given.has_tokenizer_path() ||
      !absl::IsFailedPrecondition(tokenizer.status()))
    return tokenizer;
  return absl::FailedPreconditionError(absl::StrCat(
      tokenizer.status().message(), ". For the released models that is hf://",
      kReleasedTokenizer));
}

absl::Status SettleVocabulary(const v1::Job& job, const Tokenizer& tokenizer,
                              v1::GemmaSizes& decoder) {
  // PaliGemma's last token stands for a picture, and pi0 keeps no row for it.
  const int64_t last = tokenizer.size() - 1;
  const int64_t needed =
      tokenizer.IdOf("<image>").value_or(-1) == last ? last : last + 1;
  if (!decoder.has_vocab_size())
    decoder.set_vocab_size(static_cast<int>(needed));
  if (decoder.vocab_size() >= needed) return absl::OkStatus();
  return FitVocabulary(
             absl::StrCat("model.", TypeOf(job), ".decoder.vocab_size"),
             decoder.vocab_size(), tokenizer)
      .status();
}

bool HasNameWith(const StoredTensors& tensors, std::string_view part) {
  return std::ranges::any_of(tensors, [&](const auto& entry) {
    return absl::StrContains(entry.first, part);
  });
}

LoadRules RulesForPaliGemma() {
  // The first two undo what versions of transformers have added.
  return {.renames = {{"model.*", "*"},
                      {"language_model.model.*", "language_model.*"},
                      {"*", absl::StrCat(kPaliGemma, "model.*")}},
          .ignored = {"*.lm_head.weight"},
          .may_be_missing = {absl::StrCat(kExpert, "*"), "model.state_proj.*",
                             "model.action_*", "model.time_mlp_*"},
          .overlap_if_resized = {TableName()}};
}

}  // namespace

absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    const v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const Settings source, ReadSource(job));
  VLA_ASSIGN_OR_RETURN(Settings settings, Complete(job, data, source));
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer, TokenizerFor(job, samples));
  VLA_RETURN_IF_ERROR(
      SettleVocabulary(job, tokenizer, *settings.mutable_decoder()));
  return Assets{{kSettingsFile, SettingsFile(settings)},
                {kTokenizerFile, tokenizer.ToJson()}};
}

absl::StatusOr<LoadRules> RulesForSource(const v1::Job& job,
                                         const PretrainedFile& file) {
  // Some files hold the embeddings only as the head that was tied to them.
  LoadRules rules = {
      .ignored = {"*.lm_head.weight"},
      .tied = {{TableName(), absl::StrCat(kPaliGemma, "lm_head.weight")}}};
  if (!file.entry.into().empty()) return rules;
  if (!HasNameWith(file.tensors, "paligemma_with_expert.") &&
      HasNameWith(file.tensors, "language_model."))
    return RulesForPaliGemma();

  const bool pi05 = HasNameWith(file.tensors, "layernorm.dense.");
  if (HasNameWith(file.tensors, "gemma_expert.") && pi05 != IsPi05(job) &&
      file.entry.allow_missing().empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("these are weights for model.", pi05 ? "pi05" : "pi0",
                     ", and the job has model.", TypeOf(job),
                     ". Rename that section, or list what may start fresh in "
                     "allow_missing."));
  }
  // Those that were converted from openpi lack the first part of each name.
  rules.renames = {{"model.*", "*"}, {"*", "model.*"}};
  if (IsPi05(job)) rules.ignored.emplace_back("model.state_proj.*");
  if (pi05)
    rules.renames.push_back({"model.action_time_mlp_*", "model.time_mlp_*"});
  return rules;
}

}  // namespace vla::pi0

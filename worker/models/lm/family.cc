#include "worker/models/lm/family.h"

#include <algorithm>
#include <utility>

#include "worker/models/lm/assets.h"
#include "worker/models/lm/language_model.h"

namespace vla {
namespace {

absl::Status CheckAnswersDiffer(const v1::TextSampling& sampling,
                                std::string_view objective) {
  if (sampling.temperature() > 0 && sampling.top_k() != 1)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "model.lm.", objective,
      ".sampling: all answers to a prompt would be the same, and nothing would "
      "be learnt; raise temperature above 0, and top_k above 1"));
}

class LanguageModels final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    for (const v1::DatasetProfile& dataset : offered.datasets()) {
      if (dataset.conversations()) continue;
      return absl::FailedPreconditionError(absl::StrCat(
          "model.lm learns from conversations, and ", dataset.name(),
          " is a robot's data set. Give a .jsonl file, or a folder of scenes "
          "with `rooms: {}`."));
    }
    if (job.model().lm().grpo().neutral_rewards() &&
        std::ranges::none_of(job.data().datasets(),
                             &v1::DatasetSettings::has_rooms)) {
      return absl::InvalidArgumentError(
          "model.lm.grpo.neutral_rewards: only rooms have neutral answers; "
          "remove this key");
    }
    return DataNeeds{.windows = {}, .takes_conversations = true};
  }

  absl::StatusOr<Assets> Begin(const v1::Job& job, const SampleSource& source,
                               v1::DataProfile& /*data*/) const override {
    return lm::GatherAssets(job, source);
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& /*job*/, const PretrainedFile& /*file*/) const override {
    return LoadRules{.ignored = {"*.rotary_emb.inv_freq"},
                     .tied = {{absl::StrCat(lm::kEmbeddingModule, ".weight"),
                               absl::StrCat(lm::kHeadModule, ".weight")}}};
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& assets) const override {
    VLA_ASSIGN_OR_RETURN(lm::Settings settings,
                         lm::SettingsFromAssets(job, assets));
    VLA_RETURN_IF_ERROR(CheckAnswersDiffer(settings.grpo().sampling(), "grpo"));
    VLA_RETURN_IF_ERROR(CheckAnswersDiffer(settings.dpo().sampling(), "dpo"));
    VLA_ASSIGN_OR_RETURN(lm::Chat chat, lm::ChatFromAssets(assets));
    using Reference = lm::LanguageModel::Reference;
    const bool only_adapters =
        job.train().has_lora() && job.train().lora().modules_to_save().empty();
    return std::make_unique<lm::LanguageModel>(
        std::move(settings), std::move(chat),
        only_adapters ? Reference::kAdaptersOff : Reference::kFrozenCopy, data);
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& /*weights*/, const Assets& assets,
      const fs::path& folder) const override {
    lm::Settings& settings =
        *manifest.mutable_job()->mutable_model()->mutable_lm();
    // The folder has no reference model.
    settings.clear_objective();
    VLA_ASSIGN_OR_RETURN(const lm::Chat chat, lm::ChatFromAssets(assets));
    VLA_RETURN_IF_ERROR(lm::WriteTransformersFiles(settings, chat, folder));
    return std::vector<std::string>();
  }

  WeightsFormat ExportFormat() const override {
    return {.max_shard_bytes = 5'000'000'000};
  }
};

}  // namespace

const Family& LanguageModelFamily() {
  static const LanguageModels* const family = new LanguageModels();
  return *family;
}

}  // namespace vla

#include "worker/models/lingbot/family.h"

#include <utility>

#include "worker/models/lacking_data.h"
#include "worker/models/lingbot/export.h"
#include "worker/models/lingbot/policy.h"
#include "worker/models/lingbot/sources.h"
#include "worker/models/sources.h"

namespace vla {
namespace {

absl::Status CheckTeacher(const std::string& column,
                          const v1::LingBotSettings::Depth& depth,
                          const v1::DataProfile& offered) {
  if (FindFeature(offered, column) == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat(
        "model.lingbot.align_params needs the teacher's features in a column ",
        column,
        ". Add it as docs/models/lingbot.md shows, or set depth_loss_weight "
        "to 0."));
  }
  const int width = depth.num_backbone_tokens() * depth.dim_out();
  for (const v1::DatasetProfile& dataset : offered.datasets()) {
    const v1::Feature* own = FindFeature(dataset, column);
    if (own == nullptr || own->vector().width() == width) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        column, " of ", dataset.name(), " has ", own->vector().width(),
        " numbers in a row, and not ", width,
        "; set model.lingbot.align_params.num_backbone_tokens and dim_out to "
        "the teacher's"));
  }
  return absl::OkStatus();
}

class LingBot final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    const v1::LingBotSettings& settings = job.model().lingbot();
    std::vector<Window> windows;
    for (const v1::Feature& feature : offered.features()) {
      if (feature.has_vector() && feature.name() == kState)
        windows.push_back({kState, {0}, v1::Normalization::QUANTILES});
      if (!feature.has_camera()) continue;
      windows.push_back({feature.name()});
      if (!lingbot::HasDepthLoss(settings)) continue;
      const std::string column = lingbot::TeacherColumn(feature.name());
      VLA_RETURN_IF_ERROR(
          CheckTeacher(column, settings.align_params(), offered));
      windows.push_back({.feature = column, .target = true});
    }
    if (windows.empty())
      return Lacks("LingBot-VLA", absl::StrCat("a camera or ", kState),
                   offered);
    DataNeeds needs = {windows};
    NeedTask(offered, needs);
    return WithActions("LingBot-VLA", offered,
                       {kAction, FirstRows(settings.chunk_size()),
                        v1::Normalization::QUANTILES},
                       needs);
  }

  absl::StatusOr<Assets> Begin(const v1::Job& job, const SampleSource& source,
                               v1::DataProfile& data) const override {
    return lingbot::GatherAssets(job, source, data);
  }

  std::map<std::string, v1::Pretrained> OwnPretrained(
      const v1::Job& job) const override {
    return lingbot::ExpertVisionSource(job);
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& job, const PretrainedFile& file) const override {
    return lingbot::RulesForSource(job, file);
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& assets) const override {
    VLA_ASSIGN_OR_RETURN(lingbot::Settings settings,
                         lingbot::SettingsFromAssets(job, data, assets));
    VLA_ASSIGN_OR_RETURN(Tokenizer tokenizer, TokenizerFromAssets(assets));
    VLA_ASSIGN_OR_RETURN(
        qwen::Chat chat,
        qwen::Chat::Create(
            std::move(tokenizer),
            settings.img_size() / lingbot::TokensAcross(settings)));
    return std::make_unique<lingbot::Policy>(
        std::move(settings), std::move(chat), job.train().optimizer().lr(),
        data);
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& /*weights*/, const Assets& assets,
      const fs::path& folder) const override {
    return lingbot::WriteUpstreamFolder(manifest, assets, folder);
  }

  WeightsFormat ExportFormat() const override {
    return {.type = at::kBFloat16, .max_shard_bytes = 5'000'000'000};
  }
};

}  // namespace

const Family& LingBotFamily() {
  static const LingBot* const family = new LingBot();
  return *family;
}

}  // namespace vla

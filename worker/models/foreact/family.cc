#include "worker/models/foreact/family.h"

#include <utility>

#include "worker/models/foreact/export.h"
#include "worker/models/foreact/generator.h"
#include "worker/models/foreact/sources.h"
#include "worker/models/lacking_data.h"
#include "worker/models/sources.h"

namespace vla::foreact {
namespace {

constexpr double kSourceIntervalSeconds = 1;

void WarnOfRandomParts(const v1::Job& job, DataNeeds& needs) {
  const Settings& given = job.model().foreact();
  if (job.pretrained().empty() && !given.has_vae_id() && !Reconstructs(given)) {
    needs.warnings.emplace_back(
        "the autoencoder has random weights and does not learn, so pictures "
        "will be noise. "
        "Set model.foreact.vae_id, or add vae to modules_to_unfreeze.");
  }
}

bool IsGuessed(const Settings::View& view, const Settings& given,
               const v1::DataProfile& offered) {
  return !view.key().ends_with(view.name()) &&
         std::ranges::count(given.views(), view.key(), &Settings::View::key) ==
             0 &&
         std::ranges::count_if(offered.features(), &v1::Feature::has_camera) >
             1;
}

class ForeAct final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    const Settings& given = job.model().foreact();
    if (std::ranges::none_of(offered.features(), &v1::Feature::has_camera))
      return Lacks("ForeAct", "a camera", offered);
    VLA_ASSIGN_OR_RETURN(const std::vector<Settings::View> views,
                         ChooseViews(given, offered));
    const bool flows = given.objective() == Settings::FLOW;
    DataNeeds needs;
    for (const Settings::View& view : views) {
      Window& window = needs.windows.emplace_back(Window{view.key()});
      if (flows) window.offsets.push_back(kLastRow);
      window.camera.set_view(view.name());
      *window.camera.mutable_resized() = view.size();
      if (IsGuessed(view, given, offered)) {
        needs.warnings.push_back(absl::StrCat(
            "the view ", view.name(), " takes the camera ", view.key(),
            "; for another, set its `key` in model.foreact.views"));
      }
    }
    if (!flows) return needs;
    NeedTask(offered, needs);
    needs.episodes_are_subtasks = true;
    needs.seconds_between_samples = given.has_source_interval_seconds()
                                        ? given.source_interval_seconds()
                                        : kSourceIntervalSeconds;
    WarnOfRandomParts(job, needs);
    return needs;
  }

  bool SizesPictures() const override { return true; }

  absl::StatusOr<Assets> Begin(const v1::Job& job, const SampleSource& source,
                               v1::DataProfile& data) const override {
    return GatherAssets(job, source, data);
  }

  std::map<std::string, v1::Pretrained> OwnPretrained(
      const v1::Job& job) const override {
    return PartSources(job);
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& job, const PretrainedFile& file) const override {
    return RulesForSource(job, file);
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& assets) const override {
    VLA_ASSIGN_OR_RETURN(const Settings settings,
                         SettingsFromAssets(job, data, assets));
    std::unique_ptr<Model> model;
    if (settings.objective() == Settings::AUTOENCODER) {
      model = std::make_unique<Reconstructor>(settings, data);
    } else {
      VLA_ASSIGN_OR_RETURN(Tokenizer tokenizer, TokenizerFromAssets(assets));
      VLA_ASSIGN_OR_RETURN(
          PromptWriter writer,
          PromptWriter::Create(std::move(tokenizer), settings.system_prompt(),
                               settings.max_input_text_tokens()));
      model = std::make_unique<Generator>(settings, std::move(writer), data);
    }
    VLA_RETURN_IF_ERROR(CheckModuleNames(settings, *model));
    return model;
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& weights, const Assets& assets,
      const fs::path& folder) const override {
    return WriteUpstreamFolder(manifest, weights, assets, folder);
  }

  WeightsFormat ExportFormat() const override {
    return {.type = at::kBFloat16, .max_shard_bytes = 5'000'000'000};
  }
};

}  // namespace
}  // namespace vla::foreact

namespace vla {

const Family& ForeActFamily() {
  static const auto* const family = new foreact::ForeAct();
  return *family;
}

}  // namespace vla

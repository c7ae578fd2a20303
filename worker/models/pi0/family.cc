#include "worker/models/pi0/family.h"

#include <utility>

#include "worker/models/lacking_data.h"
#include "worker/models/pi0/export.h"
#include "worker/models/pi0/policy.h"
#include "worker/models/pi0/sources.h"
#include "worker/models/siglip_config.h"
#include "worker/models/sources.h"

namespace vla {
namespace {

class Pi0 final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    const char* name = pi0::IsPi05(job) ? "pi0.5" : "pi0";
    const v1::Normalization::Mode mode = pi0::IsPi05(job)
                                             ? v1::Normalization::QUANTILES
                                             : v1::Normalization::MEAN_STD;
    DataNeeds needs;
    for (const v1::Feature& feature : offered.features()) {
      if (feature.has_camera()) needs.windows.push_back({feature.name()});
      if (feature.has_vector() && feature.name() == kState)
        needs.windows.push_back({kState, {0}, mode});
    }
    if (needs.windows.empty())
      return Lacks(name, absl::StrCat("a camera or ", kState), offered);
    NeedTask(offered, needs);
    return WithActions(
        name, offered,
        {kAction, FirstRows(pi0::GivenIn(job).chunk_size()), mode}, needs);
  }

  absl::StatusOr<Assets> Begin(const v1::Job& job, const SampleSource& source,
                               v1::DataProfile& data) const override {
    return pi0::GatherAssets(job, source, data);
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& job, const PretrainedFile& file) const override {
    return pi0::RulesForSource(job, file);
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& assets) const override {
    VLA_ASSIGN_OR_RETURN(pi0::Settings settings,
                         pi0::SettingsFromAssets(job, data, assets));
    VLA_ASSIGN_OR_RETURN(const nn::SiglipShape vision,
                         SiglipShapeOf(settings.vision()));
    VLA_ASSIGN_OR_RETURN(Tokenizer tokenizer, TokenizerFromAssets(assets));
    return std::make_unique<pi0::Policy>(std::move(settings), pi0::IsPi05(job),
                                         vision, std::move(tokenizer), data);
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& weights, const Assets& assets,
      const fs::path& folder) const override {
    return pi0::Export(manifest, weights, assets, folder);
  }
};

}  // namespace

const Family& Pi0Family() {
  static const Pi0* const family = new Pi0();
  return *family;
}

}  // namespace vla

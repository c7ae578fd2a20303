#include "worker/models/wall_x/family.h"

#include <algorithm>
#include <utility>

#include "worker/models/lacking_data.h"
#include "worker/models/wall_x/assets.h"
#include "worker/models/wall_x/export.h"
#include "worker/models/wall_x/policy.h"
#include "worker/models/wall_x/sources.h"

namespace vla {
namespace {

class WallX final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    const v1::WallXSettings& settings = job.model().wall_x();
    DataNeeds needs = {.windows = {}, .takes_conversations = true};
    for (const v1::Feature& feature : offered.features()) {
      if (feature.has_camera()) {
        needs.windows.push_back({feature.name()});
      } else if (feature.has_vector() && feature.name() == kState) {
        needs.windows.push_back(
            {kState, {0}, v1::Normalization::MIN_MAX, /*clip=*/true});
      }
    }
    if (needs.windows.empty())
      return Lacks("Wall-X", absl::StrCat("a camera or ", kState), offered);
    NeedTask(offered, needs);

    if ((settings.freeze_vlm() || settings.train_action_expert_only()) &&
        std::ranges::any_of(offered.datasets(),
                            &v1::DatasetProfile::conversations)) {
      return absl::InvalidArgumentError(
          "conversations train only the VLM, which model.wall_x freezes; "
          "remove them, or freeze_vlm and train_action_expert_only");
    }
    return WithActions("Wall-X", offered,
                       {kAction, FirstRows(settings.action_horizon()),
                        v1::Normalization::MIN_MAX, /*clip=*/true},
                       needs);
  }

  absl::StatusOr<Assets> Begin(const v1::Job& job, const SampleSource& source,
                               v1::DataProfile& data) const override {
    return wall_x::GatherAssets(job, source, data);
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& job, const PretrainedFile& file) const override {
    return wall_x::RulesForSource(job, file.tensors);
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& assets) const override {
    VLA_ASSIGN_OR_RETURN(wall_x::Config config,
                         wall_x::ConfigFromAssets(job, data, assets));
    VLA_ASSIGN_OR_RETURN(wall_x::Vocabulary vocabulary,
                         wall_x::Vocabulary::FromAssets(assets, config));
    auto policy = std::make_unique<wall_x::Policy>(std::move(config),
                                                   std::move(vocabulary), data);
    VLA_RETURN_IF_ERROR(policy->batcher().CheckRoom(job.data().image_size()));
    return policy;
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& /*weights*/, const Assets& assets,
      const fs::path& folder) const override {
    return wall_x::WriteUpstreamFolder(manifest, assets, folder);
  }
};

}  // namespace

const Family& WallXFamily() {
  static const WallX* const family = new WallX();
  return *family;
}

}  // namespace vla

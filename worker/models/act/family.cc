#include "worker/models/act/family.h"

#include <algorithm>

#include "worker/models/act/export.h"
#include "worker/models/act/loading.h"
#include "worker/models/act/policy.h"
#include "worker/models/lacking_data.h"

namespace vla {
namespace {

bool HasCameras(const v1::DataProfile& data) {
  return std::ranges::any_of(data.features(), &v1::Feature::has_camera);
}

class Act final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    std::vector<Window> needs;
    for (const v1::Feature& feature : offered.features()) {
      if (feature.has_camera() || feature.name() == kState) {
        // For a camera that is by ImageNet's statistics.
        needs.push_back({feature.name(), {0}, v1::Normalization::MEAN_STD});
      } else if (feature.name() == kEnvironmentState) {
        needs.push_back({kEnvironmentState});
      }
    }
    if (needs.empty()) {
      return Lacks(
          "ACT", absl::StrCat("a camera, ", kState, " or ", kEnvironmentState),
          offered);
    }
    return WithActions("ACT", offered,
                       {kAction, FirstRows(job.model().act().chunk_size()),
                        v1::Normalization::MEAN_STD},
                       {needs});
  }

  std::map<std::string, v1::Pretrained> OwnPretrained(
      const v1::Job& job) const override {
    return act::BackboneSource(job.model().act());
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& job, const PretrainedFile& file) const override {
    return act::RulesFor(job.model().act(), file);
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& job, const v1::DataProfile& data,
      const Assets& /*assets*/) const override {
    if (HasCameras(data) && job.model().act().dim_model() % 4 != 0) {
      return absl::InvalidArgumentError(
          "model.act.dim_model must be a multiple of 4 when there are cameras");
    }
    return std::make_unique<act::Policy>(job.model().act(), data);
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& weights, const Assets& /*assets*/,
      const fs::path& folder) const override {
    return act::Export(manifest, weights, folder);
  }
};

}  // namespace

const Family& ActFamily() {
  static const Act* const family = new Act();
  return *family;
}

}  // namespace vla

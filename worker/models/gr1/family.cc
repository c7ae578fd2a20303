#include "worker/models/gr1/family.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "worker/models/gr1/export.h"
#include "worker/models/gr1/policy.h"
#include "worker/models/gr1/sources.h"
#include "worker/models/lacking_data.h"
#include "worker/models/sources.h"

namespace vla::gr1 {
namespace {

bool IsOnTheArm(const std::string& camera) {
  return std::ranges::any_of(std::array{"gripper", "wrist", "hand"},
                             [&](const char* word) {
                               return absl::StrContainsIgnoreCase(camera, word);
                             });
}

absl::StatusOr<std::vector<std::string>> ChooseCameras(
    const Settings& settings, const v1::DataProfile& offered,
    std::vector<std::string>& warnings) {
  std::vector<std::string> all;
  for (const v1::Feature& feature : offered.features()) {
    if (feature.has_camera()) all.push_back(feature.name());
  }
  std::vector<std::string> chosen;
  for (const std::string& camera : settings.cameras()) {
    if (std::ranges::count(all, camera) == 0 ||
        std::ranges::count(chosen, camera) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("model.gr1.cameras: ", Quoted(camera),
                       " is listed twice, or is none of the data's [",
                       absl::StrJoin(all, ", "), "]"));
    }
    chosen.push_back(camera);
  }
  if (!chosen.empty() || all.size() < 2) return chosen.empty() ? all : chosen;
  const auto others =
      std::ranges::stable_partition(all, std::not_fn(IsOnTheArm));
  const bool of_both_kinds = !others.empty() && others.size() < all.size();
  chosen = {all[0], of_both_kinds ? others.front() : all[1]};
  if (all.size() > 2) {
    warnings.push_back(absl::StrCat("GR-1 reads two cameras, ", chosen[0],
                                    " and ", chosen[1],
                                    "; choose others with model.gr1.cameras"));
  }
  return chosen;
}

void WarnOfIdleSettings(const v1::Job& job, bool has_cameras,
                        std::vector<std::string>& warnings) {
  const Settings& settings = job.model().gr1();
  for (const auto& [frozen, encoder, key, source] :
       {std::tuple(settings.frozen_text(), +kClip, "frozen_text",
                   "clip_backbone"),
        std::tuple(settings.frozen_visual() && has_cameras, +kMae,
                   "frozen_visual", "mae_ckpt"),
        std::tuple(settings.has_dino() && settings.dino().frozen(), +kDino,
                   "dino.frozen", "dino.path")}) {
    if (!frozen || LoadsEncoder(job, encoder)) continue;
    warnings.push_back(absl::StrCat("model.gr1.", key,
                                    " keeps random weights as they are; set it "
                                    "to false, or give model.gr1.",
                                    source));
  }
  if (!has_cameras)
    warnings.emplace_back(
        "the data has no camera, so GR-1 reads only the state");
}

void WarnOfBlindRobots(const v1::DataProfile& offered,
                       const std::vector<std::string>& cameras,
                       std::vector<std::string>& warnings) {
  for (const v1::DatasetProfile& dataset : offered.datasets()) {
    const auto has = [&](const std::string& camera) {
      return FindFeature(dataset, camera) != nullptr;
    };
    if (std::ranges::none_of(dataset.features(), &v1::Feature::has_camera) ||
        std::ranges::any_of(cameras, has))
      continue;
    warnings.push_back(
        absl::StrCat("GR-1 reads no camera of ", dataset.name(),
                     "; with data.datasets.N.cameras, name them ",
                     absl::StrJoin(cameras, " and ")));
  }
}

class Gr1 final : public Family {
 public:
  absl::StatusOr<DataNeeds> Needs(
      const v1::Job& job, const v1::DataProfile& offered) const override {
    const Settings& settings = job.model().gr1();
    VLA_RETURN_IF_ERROR(CheckSizes(settings));
    DataNeeds needs;
    VLA_ASSIGN_OR_RETURN(const std::vector<std::string> cameras,
                         ChooseCameras(settings, offered, needs.warnings));
    WarnOfIdleSettings(job, !cameras.empty(), needs.warnings);
    WarnOfBlindRobots(offered, cameras, needs.warnings);
    // Upstream's weights were trained so.
    needs.takes_calvin_as_it_is = true;
    const auto normalization = v1::Normalization::MEAN_STD;
    const std::vector<int> history = FirstRows(settings.seq_len());
    for (const std::string& camera : cameras)
      needs.windows.push_back({camera, history});
    if (const v1::Feature* state = FindFeature(offered, kState);
        state && state->has_vector())
      needs.windows.push_back({kState, history, normalization});
    if (needs.windows.empty())
      return Lacks("GR-1", absl::StrCat("a camera or ", kState), offered);
    NeedTask(offered, needs);
    return WithActions(
        "GR-1", offered,
        {kAction, FirstRows(settings.seq_len() + settings.chunk_size() - 1),
         normalization},
        needs);
  }

  absl::StatusOr<Assets> Begin(const v1::Job& job, const SampleSource& source,
                               v1::DataProfile& data) const override {
    return GatherAssets(job, source, data);
  }

  std::map<std::string, v1::Pretrained> OwnPretrained(
      const v1::Job& job) const override {
    return EncoderSources(job.model().gr1());
  }

  absl::StatusOr<LoadRules> RulesFor(
      const v1::Job& job, const PretrainedFile& file) const override {
    return RulesForSource(job.model().gr1(), file);
  }

  absl::StatusOr<std::unique_ptr<Model>> Build(
      const v1::Job& /*job*/, const v1::DataProfile& data,
      const Assets& assets) const override {
    VLA_ASSIGN_OR_RETURN(Settings settings, SettingsFromAssets(assets));
    VLA_ASSIGN_OR_RETURN(Tokenizer tokenizer, TokenizerFromAssets(assets));
    VLA_RETURN_IF_ERROR(tokenizer.IdOf(kStartOfText).status());
    VLA_RETURN_IF_ERROR(tokenizer.IdOf(kEndOfText).status());
    return std::make_unique<Policy>(std::move(settings), std::move(tokenizer),
                                    data);
  }

  absl::StatusOr<std::vector<std::string>> Export(
      v1::Manifest& manifest, StoredTensors& weights, const Assets& assets,
      const fs::path& folder) const override {
    return WriteUpstreamFiles(manifest, weights, assets, folder);
  }

  // Upstream reads the .pth file, so the other weights may have any form.
  WeightsFormat ExportFormat() const override {
    return {.max_shard_bytes = 5'000'000'000};
  }
};

}  // namespace
}  // namespace vla::gr1

namespace vla {

const Family& Gr1Family() {
  static const gr1::Gr1* const family = new gr1::Gr1();
  return *family;
}

}  // namespace vla

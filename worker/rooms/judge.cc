#include "worker/rooms/judge.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "worker/rooms/boxes.h"
#include "worker/rooms/prompt.h"
#include "worker/rooms/wording.h"

namespace vla::rooms {
namespace {

double SizeDistance(const Vec3& size, const Vec3& truth) {
  const auto error = [&](int i) {
    return (size[i] - truth[i]) / (truth[i] + 1e-6);
  };
  return std::hypot(error(0), error(1), error(2));
}

Object GrownTo(double least_volume, Object object) {
  if (Volume(object.size) >= least_volume) return object;
  const double factor = std::cbrt(least_volume / Volume(object.size));
  for (double& length : object.size) length *= factor;
  return object;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Judge>> Judge::Create(
    const Catalogue& catalogue, const TextEmbedder* embedder,
    const JudgeSettings& settings) {
  std::unique_ptr<Retriever> retriever;
  if (embedder != nullptr) {
    VLA_ASSIGN_OR_RETURN(retriever, Retriever::Create(catalogue, *embedder));
  }
  return std::unique_ptr<Judge>(
      new Judge(catalogue, std::move(retriever), settings));
}

Judge::Judge(const Catalogue& catalogue, std::unique_ptr<Retriever> retriever,
             const JudgeSettings& settings)
    : settings_(settings),
      has_mesh_folder_(!catalogue.mesh_folder.empty()),
      retriever_(std::move(retriever)),
      geometry_(retrieves() ? catalogue.mesh_folder : fs::path()) {}

std::vector<std::string> Judge::Caveats() const {
  std::vector<std::string> caveats;
  if (!retriever_) {
    caveats.emplace_back(
        "There is no text encoder, so the metrics and the reward leave out "
        "description similarity, and match requests to the generated text.");
  } else if (!retrieves()) {
    caveats.emplace_back(
        "The catalogue has no assets, so requests are matched to the generated "
        "text.");
  }
  if (uses_boxes()) {
    caveats.push_back(absl::StrCat(
        has_mesh_folder_
            ? "The meshes are not used, because choosing one takes "
              "a text encoder and assets"
            : "There are no meshes",
        ": violations are those of boxes, and not comparable with ReSpace's."));
  }
  return caveats;
}

absl::StatusOr<Verdict> Judge::Score(const Example& example,
                                     std::string_view answer) const {
  const std::string text(answer);
  VLA_ASSIGN_OR_RETURN(auto verdicts, ScoreAll(example, {&text, 1}));
  return std::move(verdicts[0]);
}

absl::StatusOr<std::vector<Verdict>> Judge::ScoreAll(
    const Example& example, std::span<const std::string> answers) const {
  Scene scene = example.scene;
  if (!uses_boxes()) VLA_RETURN_IF_ERROR(retriever_->AssignAssets(scene));
  VLA_ASSIGN_OR_RETURN(const Violation before, geometry_.Measure(scene));
  const double least_volume =
      example.truth ? settings_.min_volume_share * Volume(example.truth->size)
                    : 0;
  std::vector<Verdict> verdicts;
  for (const std::string& answer : answers) {
    Verdict& verdict = verdicts.emplace_back();
    verdict.geometry_is_boxes = uses_boxes();
    absl::StatusOr<Object> object = ParseAnswer(answer);
    if (!object.ok()) {
      verdict.error = object.status().message();
      verdict.charge = settings_.unparsed_penalty;
      continue;
    }
    verdict.object = *std::move(object);
    VLA_RETURN_IF_ERROR(ScoreText(example, verdict));
    if (example.truth) {
      verdict.size_distance =
          SizeDistance(verdict.object->size, example.truth->size);
    }
    VLA_ASSIGN_OR_RETURN(
        verdict.delta,
        geometry_.MeasureAdding(scene, GrownTo(least_volume, *verdict.object)));
    verdict.total = before + verdict.delta;
    verdict.valid = verdict.total.pbl() <= settings_.max_valid_pbl;
    verdict.charge = std::min(verdict.delta.pbl(), settings_.unparsed_penalty);
    verdict.preference = -verdict.delta.pbl();
    verdict.neutral = !EarnsFullReward(example, verdict);
    verdict.reward = verdict.neutral ? settings_.neutral_reward : 1;
  }
  return verdicts;
}

absl::Status Judge::ScoreText(const Example& example, Verdict& verdict) const {
  Object& object = *verdict.object;
  verdict.pms = PromptMatch(example.request, object.desc);
  if (retrieves()) {
    VLA_ASSIGN_OR_RETURN(const Asset* asset, retriever_->Find(object));
    object.jid = asset->jid;
    verdict.asset_pms = PromptMatch(example.request, asset->desc);
  }
  if (retriever_ && example.truth) {
    VLA_ASSIGN_OR_RETURN(
        verdict.dss, retriever_->Similarity(object.desc, example.truth->desc));
  }
  return absl::OkStatus();
}

bool Judge::EarnsFullReward(const Example& example,
                            const Verdict& verdict) const {
  // A simple description cannot have all the words of a longer request.
  const bool as_good_as_truth =
      !verdict.asset_pms && example.truth && verdict.pms > 0 &&
      verdict.pms >= PromptMatch(example.request, example.truth->desc);
  return verdict.delta.pbl() < settings_.max_delta_pbl &&
         (verdict.best_pms() > settings_.min_pms || as_good_as_truth) &&
         (!verdict.size_distance ||
          *verdict.size_distance < settings_.max_size_distance) &&
         (!verdict.dss || *verdict.dss > settings_.min_dss);
}

int64_t BestOf(std::span<const Verdict> verdicts) {
  const auto merit = [](const Verdict& verdict) {
    return std::tuple(verdict.parsed(), verdict.best_pms(),
                      -verdict.delta.pbl());
  };
  return std::ranges::max_element(verdicts, {}, merit) - verdicts.begin();
}

}  // namespace vla::rooms

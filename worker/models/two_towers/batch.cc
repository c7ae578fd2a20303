#include "worker/models/two_towers/batch.h"

#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "worker/models/sources.h"

namespace vla::two_towers {
namespace {

void AddPictures(const BatchRecipe& recipe, const Samples& samples,
                 Batch& batch) {
  const at::Tensor seen = at::empty(
      {std::ssize(samples.datasets), std::ssize(recipe.cameras)}, at::kBool);
  std::vector<at::Tensor> pictures;
  for (int64_t i = 0; const std::string& camera : recipe.cameras) {
    seen.select(1, i) = ~samples.tensors.at(AbsentKey(camera));
    const at::Tensor own = samples.tensors.at(camera).squeeze(1);
    if (recipe.fit_pictures) {
      pictures.push_back(recipe.fit_pictures(own));
    } else {
      batch[UnfittedKey(i)] = own;
    }
    ++i;
  }
  const at::Tensor slots = seen.flatten().nonzero().squeeze(1);
  batch[kSeen] = seen;
  batch[kPictureSlots] = slots;
  if (!recipe.fit_pictures) return;
  batch[kPictures] =
      pictures.empty()
          ? at::empty({0})
          : at::stack(pictures, 1).flatten(0, 1).index_select(0, slots);
}

void AddPrompts(const BatchRecipe& recipe, const Samples& samples,
                Batch& batch) {
  std::vector<std::vector<int64_t>> rows;
  std::vector<int64_t> truncated;
  for (int64_t i = 0; i < std::ssize(samples.datasets); ++i) {
    std::vector<int64_t>& ids = rows.emplace_back(
        recipe.prompt(i, samples.tasks.empty() ? "" : samples.tasks[i]));
    const bool cut = std::ssize(ids) > recipe.max_prompt_length;
    if (cut) ids.resize(recipe.max_prompt_length);
    truncated.push_back(cut ? 1 : 0);
  }
  const PaddedIds padded = PadIds(rows);
  batch[kIds] = padded.ids;
  batch[kWords] = padded.real;
  batch[kTruncated] = at::tensor(truncated);
}

}  // namespace

std::string UnfittedKey(int64_t camera) {
  return absl::StrCat("unfitted.", camera);
}

Batch MakeBatch(const BatchRecipe& recipe, const Samples& samples,
                std::span<const uint64_t> seeds) {
  const TensorMap& tensors = samples.tensors;
  const int64_t count = std::ssize(samples.datasets);
  const bool for_losses = tensors.contains(kAction);
  const FlowDraws drawn =
      DrawFlows(seeds.first(count), for_losses ? recipe.draws : 1,
                recipe.horizon, recipe.action_width, recipe.draw_time);
  Batch batch = {{kNoise, drawn.noise}, {kTimes, drawn.times}};
  if (recipe.state_width > 0) {
    batch[kState] =
        Widen(tensors.contains(kState) ? tensors.at(kState).squeeze(1)
                                       : at::zeros({count, 1}),
              recipe.state_width);
  }
  AddPictures(recipe, samples, batch);
  AddPrompts(recipe, samples, batch);
  if (!for_losses) return batch;
  const at::Tensor unknown = recipe.mask_padding
                                 ? UnknownActions(tensors)
                                 : tensors.at(AbsentKey(kAction))
                                       .unsqueeze(1)
                                       .expand_as(tensors.at(kAction));
  batch[kAction] = Widen(HeldActions(tensors), recipe.action_width);
  batch[kKnown] = Widen(~unknown, recipe.action_width);
  return batch;
}

at::Tensor PlacePictures(const Batch& batch, const at::Tensor& tokens) {
  const at::Tensor& seen = batch.at(kSeen);
  return tokens.new_zeros({seen.numel(), tokens.size(1), tokens.size(2)})
      .index_copy(0, batch.at(kPictureSlots), tokens)
      .unflatten(0, seen.sizes())
      .flatten(1, 2)
      .to(at::kFloat);
}

at::Tensor SeenTokens(const Batch& batch, int64_t tokens) {
  return batch.at(kSeen).unsqueeze(2).expand({-1, -1, tokens}).flatten(1);
}

absl::StatusOr<std::vector<std::string>> OrderCameras(
    const v1::DataProfile& data, std::vector<std::string> listed,
    const std::vector<std::string>& usual) {
  std::vector<std::string> rest;
  for (const v1::Feature& feature : data.features()) {
    if (feature.has_camera()) rest.push_back(feature.name());
  }
  for (const std::string& camera : listed) {
    if (std::erase(rest, camera) > 0) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "cameras: ", Quoted(camera),
        " is listed twice, or is no camera of the data; choose from: ",
        absl::StrJoin(rest, ", ")));
  }
  for (const std::string& camera : usual) {
    if (std::erase(rest, camera) > 0) listed.push_back(camera);
  }
  listed.insert(listed.end(), rest.begin(), rest.end());
  return listed;
}

}  // namespace vla::two_towers

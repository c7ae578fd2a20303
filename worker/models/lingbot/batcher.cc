#include "worker/models/lingbot/batcher.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "worker/models/flow_matching.h"

namespace vla::lingbot {
namespace {

// Upstream's: Jöhnk's method for Beta(1.5, 1), without its rejection step.
double DrawTime(RandomStream& random) {
  const double first = std::pow(1 - random.Uniform(), 1 / 1.5);
  return 0.001 + 0.999 * first / (first + random.Uniform());
}

// [n, height, width, 3], uint8.
at::Tensor Stretch(const at::Tensor& pictures, int64_t side) {
  if (pictures.size(1) == side && pictures.size(2) == side) return pictures;
  return at::_upsample_bilinear2d_aa(
             pictures.contiguous().permute({0, 3, 1, 2}), {side, side},
             /*align_corners=*/false)
      .permute({0, 2, 3, 1});
}

void AddPictures(const Settings& settings, const Samples& samples,
                 Batch& batch) {
  const int64_t count = std::ssize(samples.datasets);
  const int64_t side = settings.img_size();
  const at::Tensor seen =
      at::empty({count, settings.cameras_size()}, at::kBool);
  const at::Tensor all =
      at::empty({count, settings.cameras_size(), side, side, 3}, at::kByte);
  for (int i = 0; i < settings.cameras_size(); ++i) {
    const std::string& camera = settings.cameras(i);
    seen.select(1, i) = ~samples.tensors.at(AbsentKey(camera));
    all.select(1, i) = Stretch(samples.tensors.at(camera).squeeze(1), side);
  }
  batch[kSeen] = seen;
  batch[kPictureSlots] = seen.flatten().nonzero().squeeze(1);
  batch[kPictures] = all.flatten(0, 1).index_select(0, batch[kPictureSlots]);
}

void AddInstructions(const Settings& settings, const qwen::Chat& chat,
                     const Samples& samples, Batch& batch) {
  std::vector<int64_t> ids;
  std::vector<int64_t> lengths;
  std::vector<int64_t> truncated;
  for (size_t i = 0; i < samples.datasets.size(); ++i) {
    std::string text = samples.tasks.empty() ? "" : samples.tasks[i];
    if (!text.starts_with(kOpening)) text.insert(0, kOpening);
    if (!text.ends_with('\n')) text += '\n';
    const std::vector<int64_t> own = chat.Encode(text);
    lengths.push_back(
        std::min<int64_t>(std::ssize(own), settings.tokenizer_max_length()));
    truncated.push_back(lengths.back() < std::ssize(own) ? 1 : 0);
    ids.insert(ids.end(), own.begin(), own.begin() + lengths.back());
  }
  const at::Tensor words =
      at::arange(std::ranges::max(lengths)) < at::tensor(lengths).unsqueeze(1);
  batch[kWords] = words;
  batch[kIds] = at::full(words.sizes(), chat.ids().pad, at::kLong)
                    .masked_scatter_(words, at::tensor(ids));
  batch[kTruncated] = at::tensor(truncated);
}

void AddTeacher(const Settings& settings, const TensorMap& tensors,
                Batch& batch) {
  const Settings::Depth& depth = settings.align_params();
  const int cameras = settings.cameras_size();
  std::vector<at::Tensor> features;
  std::vector<at::Tensor> slots;
  for (int i = 0; i < cameras; ++i) {
    const std::string column = TeacherColumn(settings.cameras(i));
    const at::Tensor taught =
        (batch.at(kSeen).select(1, i) & ~tensors.at(AbsentKey(column)))
            .nonzero()
            .squeeze(1);
    features.push_back(tensors.at(column).squeeze(1).index_select(0, taught));
    slots.push_back(taught * cameras + i);
  }
  batch[kTeacher] = at::cat(features).unflatten(
      1, {depth.num_backbone_tokens(), depth.dim_out()});
  batch[kTeacherSlots] = at::cat(slots);
}

}  // namespace

Batch MakeBatch(const Settings& settings, const qwen::Chat& chat,
                const Samples& samples, std::span<const uint64_t> seeds) {
  const TensorMap& tensors = samples.tensors;
  const int64_t count = std::ssize(samples.datasets);
  const bool for_losses = tensors.contains(kAction);
  const FlowDraws drawn =
      DrawFlows(seeds.first(count), for_losses ? settings.noise_draws() : 1,
                settings.chunk_size(), settings.max_action_dim(), DrawTime);
  Batch batch = {
      {kNoise, drawn.noise},
      {kTimes, drawn.times},
      {kState, Widen(tensors.contains(kState) ? tensors.at(kState).squeeze(1)
                                              : at::zeros({count, 1}),
                     settings.max_state_dim())}};
  AddPictures(settings, samples, batch);
  AddInstructions(settings, chat, samples, batch);
  if (!for_losses) return batch;
  batch[kAction] = Widen(HeldActions(tensors), settings.max_action_dim());
  batch[kKnown] = Widen(~UnknownActions(tensors), settings.max_action_dim());
  if (HasDepthLoss(settings)) AddTeacher(settings, tensors, batch);
  return batch;
}

}  // namespace vla::lingbot

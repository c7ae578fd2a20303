#include "worker/models/lingbot/batcher.h"

#include <cmath>
#include <string>
#include <vector>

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

void AddTeacher(const Settings& settings, const TensorMap& tensors,
                Batch& batch) {
  const Settings::Depth& depth = settings.align_params();
  const int cameras = settings.cameras_size();
  std::vector<at::Tensor> features;
  std::vector<at::Tensor> slots;
  for (int i = 0; i < cameras; ++i) {
    const std::string column = TeacherColumn(settings.cameras(i));
    const at::Tensor taught = (batch.at(two_towers::kSeen).select(1, i) &
                               ~tensors.at(AbsentKey(column)))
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
  const auto fit = [&](const at::Tensor& pictures) {
    return Stretch(pictures, settings.img_size());
  };
  const auto prompt = [&](int64_t /*sample*/, std::string text) {
    if (!text.starts_with(kOpening)) text.insert(0, kOpening);
    if (!text.ends_with('\n')) text += '\n';
    return chat.Encode(text);
  };
  Batch batch = two_towers::MakeBatch(
      {.cameras = {settings.cameras().begin(), settings.cameras().end()},
       .fit_pictures = fit,
       .prompt = prompt,
       .max_prompt_length = settings.tokenizer_max_length(),
       .draw_time = DrawTime,
       .draws = settings.noise_draws(),
       .horizon = settings.chunk_size(),
       .state_width = settings.max_state_dim(),
       .action_width = settings.max_action_dim()},
      samples, seeds);
  if (batch.contains(kAction) && HasDepthLoss(settings))
    AddTeacher(settings, samples.tensors, batch);
  return batch;
}

}  // namespace vla::lingbot

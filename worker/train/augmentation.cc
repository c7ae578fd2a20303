#include "worker/train/augmentation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/base/random.h"

namespace vla {
namespace {

// Each from 0 to 255.
using Rgb = std::array<float, 3>;

float Gray(const Rgb& rgb) {
  return 0.2989F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2];
}

// `factor` times as far from `gray`.
Rgb Stretch(Rgb rgb, float gray, float factor) {
  for (float& channel : rgb)
    channel = std::clamp(gray + factor * (channel - gray), 0.0F, 255.0F);
  return rgb;
}

Rgb TurnHue(Rgb rgb, float turns) {
  const auto [low, high] = std::ranges::minmax(rgb);
  const float chroma = high - low;
  if (chroma == 0) return rgb;
  // In sixths of a turn, at which red, green and blue peak at 0, 2 and 4.
  const int peak =
      static_cast<int>(std::ranges::max_element(rgb) - rgb.begin());
  const float hue = static_cast<float>(2 * peak) +
                    (rgb[(peak + 1) % 3] - rgb[(peak + 2) % 3]) / chroma +
                    6 * turns;
  for (int channel = 0; channel < 3; ++channel) {
    const float offset = std::abs(hue - static_cast<float>(2 * channel));
    const float distance = std::min(offset, std::abs(6 - offset));
    rgb[channel] = high - chroma * std::clamp(distance - 1, 0.0F, 1.0F);
  }
  return rgb;
}

// A whole number from 0 to `most`.
int64_t Draw(RandomStream& random, int64_t most) {
  return static_cast<int64_t>(random.Uniform() * static_cast<double>(most + 1));
}

// `frames` is [T, height, width, 3].
void Crop(double most, RandomStream random, const at::Tensor& frames) {
  const double kept = 1 - most * random.Uniform();
  at::Tensor part = frames;
  for (const int axis : {1, 2}) {
    const int64_t whole = frames.size(axis);
    const int64_t size =
        std::max<int64_t>(1, std::llround(kept * static_cast<double>(whole)));
    part = part.narrow(axis, Draw(random, whole - size), size);
  }
  frames.copy_(at::upsample_bilinear2d(part.contiguous().permute({0, 3, 1, 2}),
                                       {frames.size(1), frames.size(2)},
                                       /*align_corners=*/false)
                   .permute({0, 2, 3, 1}));
}

void Shift(int64_t most, RandomStream random, const at::Tensor& frames) {
  for (const int axis : {1, 2}) {
    const int64_t size = frames.size(axis);
    const int64_t by =
        std::clamp(Draw(random, 2 * most) - most, 1 - size, size - 1);
    if (by == 0) continue;
    const int64_t gap = std::abs(by);
    const at::Tensor kept =
        frames.narrow(axis, by > 0 ? 0 : gap, size - gap).clone();
    frames.narrow(axis, by > 0 ? gap : 0, size - gap).copy_(kept);
    frames.narrow(axis, by > 0 ? 0 : size - gap, gap)
        .copy_(kept.narrow(axis, by > 0 ? 0 : size - gap - 1, 1));
  }
}

void Jitter(const v1::Augmentation& settings, RandomStream random,
            const at::Tensor& frames) {
  const auto within = [&](double most) {
    return static_cast<float>(most * (2 * random.Uniform() - 1));
  };
  const ColorChange change = {
      1 + within(settings.brightness()), 1 + within(settings.contrast()),
      1 + within(settings.saturation()), within(settings.hue())};
  for (const at::Tensor& picture : frames.unbind())
    ChangeColors(change, picture);
}

}  // namespace

void ChangeColors(const ColorChange& change, const at::Tensor& picture) {
  const std::span bytes(picture.mutable_data_ptr<uint8_t>(), picture.nbytes());
  const auto brightened = [&](size_t at) {
    return Stretch(
        {static_cast<float>(bytes[at]), static_cast<float>(bytes[at + 1]),
         static_cast<float>(bytes[at + 2])},
        0, change.brightness);
  };
  double total = 0;
  for (size_t at = 0; at < bytes.size(); at += 3) total += Gray(brightened(at));
  const auto mean =
      static_cast<float>(3 * total / static_cast<double>(bytes.size()));
  for (size_t at = 0; at < bytes.size(); at += 3) {
    Rgb rgb = Stretch(brightened(at), mean, change.contrast);
    rgb = Stretch(rgb, Gray(rgb), change.saturation);
    if (change.hue != 0) rgb = TurnHue(rgb, change.hue);
    for (int channel = 0; channel < 3; ++channel) {
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative.
      bytes[at + channel] = static_cast<uint8_t>(rgb[channel] + 0.5F);
    }
  }
}

bool Augments(const v1::Augmentation& settings) {
  return settings.brightness() + settings.contrast() + settings.saturation() +
             settings.hue() + settings.crop() + settings.shift() +
             settings.shift_fraction() >
         0;
}

void Augment(const v1::Augmentation& settings, std::span<const uint64_t> seeds,
             Samples& samples) {
  const bool jitters = settings.brightness() + settings.contrast() +
                           settings.saturation() + settings.hue() >
                       0;
  for (const auto& feature : samples.tensors) {
    const at::Tensor& tensor = feature.second;
    if (tensor.scalar_type() != at::kByte) continue;
    const auto side =
        static_cast<double>(std::min(tensor.size(2), tensor.size(3)));
    const int64_t shift =
        settings.shift() + std::llround(settings.shift_fraction() * side);
    for (int64_t i = 0; i < tensor.size(0); ++i) {
      // A stream for each, so that turning one on does not alter the others.
      const auto stream = [&](uint64_t number) {
        return RandomStream(DeriveSeed(feature.first, {seeds[i], number}));
      };
      if (settings.crop() > 0) Crop(settings.crop(), stream(0), tensor[i]);
      if (shift > 0) Shift(shift, stream(1), tensor[i]);
      if (jitters) Jitter(settings, stream(2), tensor[i]);
    }
  }
}

}  // namespace vla

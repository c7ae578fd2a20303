#include "worker/nn/qwen_pictures.h"

#include <algorithm>
#include <cmath>

#include "worker/nn/device_numbers.h"

namespace vla::nn {
namespace {

PictureSize Scale(PictureSize size, int64_t long_side) {
  if (long_side < 0) return size;
  const int64_t longer = std::max(size.height, size.width);
  return {std::max<int64_t>(1, size.height * long_side / longer),
          std::max<int64_t>(1, size.width * long_side / longer)};
}

PictureSize RoundToTokens(PictureSize size, int64_t token_side,
                          int64_t min_pixels, int64_t max_pixels) {
  const auto side = static_cast<double>(token_side);
  const auto each_side = [&](const auto& to_tokens) {
    const auto pixels = [&](int64_t length) {
      return token_side *
             static_cast<int64_t>(to_tokens(static_cast<double>(length)));
    };
    return PictureSize{pixels(size.height), pixels(size.width)};
  };
  const PictureSize nearest = each_side([&](double length) {
    return std::max(1.0, std::nearbyint(length / side));
  });
  const auto area = static_cast<double>(size.height * size.width);
  if (nearest.height * nearest.width > max_pixels) {
    const double excess = std::sqrt(area / static_cast<double>(max_pixels));
    return each_side([&](double length) {
      return std::max(1.0, std::floor(length / excess / side));
    });
  }
  if (nearest.height * nearest.width < min_pixels) {
    const double growth = std::sqrt(static_cast<double>(min_pixels) / area);
    return each_side(
        [&](double length) { return std::ceil(length * growth / side); });
  }
  return nearest;
}

PictureSize SizeOf(const at::Tensor& pictures) {
  return {pictures.size(1), pictures.size(2)};
}

at::Tensor Resize(const at::Tensor& pictures, PictureSize size) {
  if (SizeOf(pictures) == size) return pictures;
  return at::_upsample_bicubic2d_aa(pictures.contiguous().permute({0, 3, 1, 2}),
                                    {size.height, size.width},
                                    /*align_corners=*/false)
      .permute({0, 2, 3, 1});
}

}  // namespace

PictureSize PictureFitter::FittedSize(PictureSize size) const {
  return RoundToTokens(Scale(size, long_side), token_side, min_pixels,
                       max_pixels);
}

at::Tensor PictureFitter::Fit(const at::Tensor& pictures) const {
  const PictureSize size = SizeOf(pictures);
  return Resize(Resize(pictures, Scale(size, long_side)), FittedSize(size));
}

at::Tensor CutIntoPatches(const at::Tensor& pictures, int64_t patch,
                          int64_t merge) {
  const auto per_value = [&](const std::array<double, 3>& channels) {
    return (NumbersOn(pictures.device(), channels) * 255)
        .to(at::kFloat)
        .repeat_interleave(patch * patch);
  };
  return pictures.unflatten(2, {-1, merge, patch})
      .unflatten(1, {-1, merge, patch})
      .permute({0, 1, 4, 2, 5, 7, 3, 6})
      .to(at::kFloat, /*non_blocking=*/false, /*copy=*/true,
          at::MemoryFormat::Contiguous)
      .view({pictures.size(0), -1, merge * merge, 3 * patch * patch})
      .sub_(per_value(kQwenPixelMean))
      .div_(per_value(kQwenPixelStd));
}

}  // namespace vla::nn

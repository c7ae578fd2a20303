// What Qwen2.5-VL does to a picture before its vision tower.
#ifndef VLA_WORKER_NN_QWEN_PICTURES_H_
#define VLA_WORKER_NN_QWEN_PICTURES_H_

#include <ATen/ATen.h>

#include <array>
#include <compare>
#include <cstdint>

namespace vla::nn {

// Per channel, of pictures scaled to [0, 1].
inline constexpr std::array kQwenPixelMean = {0.48145466, 0.4578275,
                                              0.40821073};
inline constexpr std::array kQwenPixelStd = {0.26862954, 0.26130258,
                                             0.27577711};

struct PictureSize {
  auto operator<=>(const PictureSize&) const = default;

  int64_t height;
  int64_t width;
};

// Scales pictures, and then rounds them to whole tokens.
struct PictureFitter {
  PictureSize FittedSize(PictureSize size) const;
  // [n, height, width, 3], uint8, on the CPU. Each step resizes with
  // torchvision's antialiased bicubic filter, which follows Pillow's.
  at::Tensor Fit(const at::Tensor& pictures) const;

  // Negative to keep the size.
  int64_t long_side;
  int64_t token_side;
  // Bounds on the rounded area.
  int64_t min_pixels;
  int64_t max_pixels;
};

// uint8 [n, height, width, 3] to normalised floats, [n, tokens, merge * merge,
// 3 * patch * patch]. Tokens, and the patches of each, go row by row.
// REQUIRES: patch * merge divides both sides.
at::Tensor CutIntoPatches(const at::Tensor& pictures, int64_t patch,
                          int64_t merge);

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_QWEN_PICTURES_H_

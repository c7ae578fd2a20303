#ifndef VLA_WORKER_MODELS_NORMALIZER_H_
#define VLA_WORKER_MODELS_NORMALIZER_H_

#include <ATen/ATen.h>

#include <array>

#include "proto/checkpoint.pb.h"

namespace vla {

// How one vector of one data set is scaled for the model. Training, inference
// and export all take their numbers from here.
//
// An element that was constant in training is only shifted, so that a small
// change in it stays small, and it always comes back as that constant.
class Normalizer {
 public:
  explicit Normalizer(const v1::Feature::Vector& feature);

  // x becomes (x - center) / divisor, and y comes back as y * spread + center.
  const at::Tensor& center() const { return center_; }
  // 0 for a constant element, whose divisor is 1. Otherwise they are equal.
  const at::Tensor& spread() const { return spread_; }
  const at::Tensor& divisor() const { return divisor_; }

 private:
  at::Tensor center_;
  at::Tensor spread_;
  at::Tensor divisor_;
};

// Per channel, of pictures scaled to [0, 1].
inline constexpr std::array<float, 3> kImageNetMean = {0.485F, 0.456F, 0.406F};
inline constexpr std::array<float, 3> kImageNetStd = {0.229F, 0.224F, 0.225F};

// uint8 [n, h, w, 3] to float [n, 3, h, w], channels-last, on the same device.
// `guard` is added to the deviations.
at::Tensor NormalizeImages(const at::Tensor& pixels, double guard = 0);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_NORMALIZER_H_

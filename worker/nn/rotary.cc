#include "worker/nn/rotary.h"

#include <numbers>
#include <numeric>
#include <vector>

namespace vla::nn {

at::Tensor RotaryFrequencies(int64_t count, double base, at::Device device) {
  return at::pow(base, at::arange(count, at::device(device).dtype(at::kFloat)) /
                           count)
      .reciprocal();
}

at::Tensor RotaryAngles(const at::Tensor& positions,
                        std::span<const int64_t> sections, double base,
                        const std::optional<RotaryStretch>& stretch) {
  at::Tensor frequencies = RotaryFrequencies(
      std::reduce(sections.begin(), sections.end()), base, positions.device());
  if (stretch) {
    const at::Tensor turns =
        frequencies * (stretch->context / (2 * std::numbers::pi));
    const at::Tensor kept =
        ((turns - stretch->low) / (stretch->high - stretch->low)).clamp(0, 1);
    frequencies = at::lerp(frequencies / stretch->factor, frequencies, kept);
  }
  std::vector<at::Tensor> angles =
      frequencies.split_with_sizes({sections.data(), sections.size()});
  for (int64_t axis = 0; axis < std::ssize(angles); ++axis)
    angles[axis] = positions.narrow(-1, axis, 1) * angles[axis];
  return at::cat(angles, -1);
}

Rotation::Rotation(const at::Tensor& angles) {
  const at::Tensor cosines = angles.cos().unsqueeze(-2);
  const at::Tensor sines = angles.sin().unsqueeze(-2);
  cosines_ = at::cat({cosines, cosines}, -1);
  sines_ = at::cat({-sines, sines}, -1);
}

at::Tensor Rotation::Apply(const at::Tensor& x) const {
  const at::Tensor swapped = x.unflatten(-1, {2, -1}).flip(-2).flatten(-2);
  return (x * cosines_).addcmul_(swapped, sines_).to(x.scalar_type());
}

}  // namespace vla::nn

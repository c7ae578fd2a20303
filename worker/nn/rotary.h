// Rotary position encodings, in the rotate-half form.
#ifndef VLA_WORKER_NN_ROTARY_H_
#define VLA_WORKER_NN_ROTARY_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <optional>
#include <span>

namespace vla::nn {

// [count], float: base^(-i / count).
at::Tensor RotaryFrequencies(int64_t count, double base, at::Device device);

// Llama 3's way to a longer context. Frequencies that turn fewer than `low`
// times in the first context are divided by `factor`, and those above `high`
// stay. Those between are blended.
struct RotaryStretch {
  double factor;
  double low;
  double high;
  double context;
};

// `positions` is [..., axes]. Of the frequencies, the first sections[0] turn
// with axis 0, and so on. Returns [..., their sum].
at::Tensor RotaryAngles(const at::Tensor& positions,
                        std::span<const int64_t> sections, double base,
                        const std::optional<RotaryStretch>& stretch = {});

// Turns channels i and i + size / 2 of every head by angle i, in fp32.
class Rotation {
 public:
  // [tokens..., size / 2].
  explicit Rotation(const at::Tensor& angles);

  // [tokens..., heads, size].
  at::Tensor Apply(const at::Tensor& x) const;

 private:
  at::Tensor cosines_;
  // Negated in the first half.
  at::Tensor sines_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_ROTARY_H_

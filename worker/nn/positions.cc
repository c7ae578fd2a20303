#include "worker/nn/positions.h"

#include <numbers>

namespace vla::nn {

at::Tensor SinusoidCodes(const at::Tensor& positions, int64_t width) {
  const at::Tensor exponents =
      at::arange(0, width, 2, positions.options()) / width;
  const at::Tensor angles = positions.unsqueeze(1) / at::pow(10000, exponents);
  return at::stack({angles.sin(), angles.cos()}, 2)
      .flatten(1)
      .narrow(1, 0, width);
}

at::Tensor GridCodes(int64_t rows, int64_t columns, int64_t width,
                     at::Device device) {
  const auto axis = [&](int64_t size) {
    const double step =
        2 * std::numbers::pi / (static_cast<double>(size) + 1e-6);
    return SinusoidCodes(
        at::arange(1, size + 1, at::device(device).dtype(at::kFloat)) * step,
        width / 2);
  };
  return at::cat({axis(rows).unsqueeze(1).expand({-1, columns, -1}),
                  axis(columns).expand({rows, -1, -1})},
                 2)
      .flatten(0, 1);
}

at::Tensor MaeCodes(int64_t side, int64_t width) {
  const at::Tensor axis =
      SinusoidCodes(at::arange(side, at::kDouble), width / 2)
          .unflatten(1, {-1, 2})
          .transpose(1, 2)
          .flatten(1);
  return at::cat({axis.expand({side, -1, -1}),
                  axis.unsqueeze(1).expand({-1, side, -1})},
                 2)
      .flatten(0, 1)
      .to(at::kFloat);
}

}  // namespace vla::nn

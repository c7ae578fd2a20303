#include "worker/nn/likeness.h"

namespace vla::nn {

at::Tensor Psnr(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor error = (a.to(at::kDouble) - b).square().mean({1, 2, 3});
  return 10 * at::log10(255 * 255 / error.clamp_min(1.0 / 12));
}

at::Tensor Ssim(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor window =
      at::exp(at::arange(-5, 6, at::kDouble).square() / (-2 * 1.5 * 1.5));
  window /= window.sum();
  const auto blur = [&](at::Tensor x) {
    for (const int axis : {1, 2}) {
      const int64_t size = x.size(axis) - window.size(0) + 1;
      at::Tensor sum = at::zeros_like(x.narrow(axis, 0, size));
      for (int64_t i = 0; i < window.size(0); ++i)
        sum.add_(x.narrow(axis, i, size), window[i].item<double>());
      x = sum;
    }
    return x;
  };
  const at::Tensor x = a.to(at::kDouble) / 255;
  const at::Tensor y = b.to(at::kDouble) / 255;
  const at::Tensor mean_x = blur(x);
  const at::Tensor mean_y = blur(y);
  const at::Tensor product = mean_x * mean_y;
  const at::Tensor squares = mean_x.square() + mean_y.square();
  constexpr double kOfMeans = 0.01 * 0.01;
  constexpr double kOfVariances = 0.03 * 0.03;
  return ((2 * product + kOfMeans) *
          (2 * (blur(x * y) - product) + kOfVariances) /
          ((squares + kOfMeans) *
           (blur(x * x + y * y) - squares + kOfVariances)))
      .mean({1, 2, 3});
}

}  // namespace vla::nn

#include "worker/models/normalizer.h"

#include <cmath>
#include <utility>
#include <vector>

#include "worker/nn/device_numbers.h"

namespace vla {
namespace {

// The center and spread of element `i`.
std::pair<double, double> Scaling(const v1::Feature::Vector& feature, int i) {
  if (feature.normalization() == v1::Normalization::IDENTITY) return {0, 1};
  const v1::Feature::Statistics& statistics = feature.statistics();
  // Below this, a spread is the rounding of a float and not movement.
  const double noise = 1e-7 + 1e-6 * std::abs(statistics.mean(i));
  double low = statistics.min(i);
  double high = statistics.max(i);
  if (high - low <= noise) return {statistics.mean(i), 0};
  if (feature.normalization() == v1::Normalization::MEAN_STD) {
    return {statistics.mean(i), statistics.std(i)};
  }
  if (feature.normalization() == v1::Normalization::STD)
    return {0, statistics.std(i)};
  // A gripper that closes in under 1% of the rows has equal quantiles.
  if (feature.normalization() == v1::Normalization::QUANTILES &&
      statistics.q99(i) - statistics.q01(i) > noise) {
    low = statistics.q01(i);
    high = statistics.q99(i);
  }
  return {(low + high) / 2, (high - low) / 2};
}

}  // namespace

Normalizer::Normalizer(const v1::Feature::Vector& feature) {
  std::vector<double> centers(feature.width());
  std::vector<double> spreads(feature.width());
  for (int i = 0; i < feature.width(); ++i) {
    std::tie(centers[i], spreads[i]) = Scaling(feature, i);
  }
  center_ = at::tensor(centers, at::kFloat);
  spread_ = at::tensor(spreads, at::kFloat);
  divisor_ = spread_.masked_fill(spread_ == 0, 1);
}

at::Tensor NormalizeImages(const at::Tensor& pixels, double guard) {
  const at::Tensor mean = nn::NumbersOn(pixels.device(), kImageNetMean) * 255;
  const at::Tensor deviation =
      (nn::NumbersOn(pixels.device(), kImageNetStd) + guard) * 255;
  // Whole rows at a time: an innermost loop of three would not vectorise.
  const auto per_row = [&](const at::Tensor& channels) {
    return channels.repeat(pixels.size(2));
  };
  return pixels.flatten(2)
      .to(at::kFloat)
      .sub_(per_row(mean))
      .div_(per_row(deviation))
      .view(pixels.sizes())
      .permute({0, 3, 1, 2});
}

}  // namespace vla

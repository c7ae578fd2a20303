#include "worker/data/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace vla {
namespace {

// Reorders `values`.
double Quantile(std::vector<float>& values, double level) {
  const double place = level * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(place);
  std::ranges::nth_element(values, below);
  if (below + 1 == values.end()) return *below;
  const double above = *std::min_element(below + 1, values.end());
  return std::lerp(*below, above, place - std::floor(place));
}

}  // namespace

v1::Feature::Statistics Measure(const Column& column,
                                std::span<const Episode> episodes) {
  v1::Feature::Statistics statistics;
  std::vector<float> values;
  for (int element = 0; element < column.width; ++element) {
    values.clear();
    for (const Episode& episode : episodes) {
      for (int64_t i = 0; i < episode.length; ++i) {
        values.push_back(
            column.values[(episode.first_row + i) * column.width + element]);
      }
    }
    const auto count = static_cast<double>(values.size());
    const double mean =
        std::accumulate(values.begin(), values.end(), 0.0) / count;
    double squares = 0;
    for (const float value : values) squares += (value - mean) * (value - mean);
    const auto [low, high] = std::ranges::minmax(values);
    statistics.add_mean(mean);
    statistics.add_std(std::sqrt(squares / count));
    statistics.add_min(low);
    statistics.add_max(high);
    statistics.add_q01(Quantile(values, 0.01));
    statistics.add_q99(Quantile(values, 0.99));
  }
  return statistics;
}

}  // namespace vla

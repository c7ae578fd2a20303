#include "worker/data/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "worker/data/parallel.h"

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
  for (auto* list : {statistics.mutable_mean(), statistics.mutable_std(),
                     statistics.mutable_min(), statistics.mutable_max(),
                     statistics.mutable_q01(), statistics.mutable_q99()})
    list->Resize(column.width, 0);
  int64_t rows = 0;
  for (const Episode& episode : episodes) rows += episode.length;
  const auto measure = [&](size_t position) {
    const int element = static_cast<int>(position);
    std::vector<float> values;
    values.reserve(rows);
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
    statistics.set_mean(element, mean);
    statistics.set_std(element, std::sqrt(squares / count));
    statistics.set_min(element, low);
    statistics.set_max(element, high);
    statistics.set_q01(element, Quantile(values, 0.01));
    statistics.set_q99(element, Quantile(values, 0.99));
  };
  // A few rows are not worth starting threads for.
  ParallelFor(column.width, measure, rows < 10'000 ? 1 : kMaxThreads);
  return statistics;
}

}  // namespace vla

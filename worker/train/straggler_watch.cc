#include "worker/train/straggler_watch.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace vla {
namespace {

constexpr int kWindowSteps = 10;
constexpr double kWindowSeconds = 5;
constexpr double kRatio = 1.5;

}  // namespace

std::optional<v1::Straggler> StragglerWatch::Add(std::span<const double> paces,
                                                 double step_seconds) {
  sums_.resize(paces.size());
  std::ranges::transform(sums_, paces, sums_.begin(), std::plus());
  seconds_ += step_seconds;
  if (++steps_ < kWindowSteps || seconds_ < kWindowSeconds) return std::nullopt;
  steps_ = 0;
  seconds_ = 0;
  const std::vector<double> sums = std::exchange(sums_, {});
  std::vector<double> working = sums;
  std::erase(working, 0.0);
  if (working.size() < 2) return std::nullopt;
  std::ranges::sort(working);
  const double usual = working[(working.size() - 1) / 2];
  for (int rank = 0; rank < std::ssize(sums); ++rank) {
    if (sums[rank] < kRatio * usual || !named_.insert(rank).second) continue;
    v1::Straggler straggler;
    straggler.set_rank(rank);
    straggler.set_ratio(sums[rank] / usual);
    return straggler;
  }
  return std::nullopt;
}

}  // namespace vla

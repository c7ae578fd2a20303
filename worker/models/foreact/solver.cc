#include "worker/models/foreact/solver.h"

#include <cmath>
#include <utility>

namespace vla::foreact {

double ShiftLevel(double level, double shift) {
  return shift * level / (1 + (shift - 1) * level);
}

nn::Tensors Solve(
    nn::Tensors noise, int steps, double shift,
    absl::FunctionRef<nn::Tensors(const nn::Tensors&, double)> velocity) {
  const auto level = [&](int step) {
    return ShiftLevel((1 - 1 / kTimeSteps) * (steps - step) / steps, shift);
  };
  const auto log_ratio = [&](int step) {
    return std::log((1 - level(step)) / level(step));
  };
  nn::Tensors x = std::move(noise);
  nn::Tensors earlier(x.size());
  for (int step = 0; step < steps; ++step) {
    const double now = level(step);
    const double next = level(step + 1);
    const nn::Tensors velocities = velocity(x, std::floor(kTimeSteps * now));
    for (size_t i = 0; i < x.size(); ++i) {
      const at::Tensor clean = x[i] - now * velocities[i];
      at::Tensor aim = clean;
      if (step > 0 && step + 1 < steps) {
        aim = clean + (clean - earlier[i]) *
                          ((log_ratio(step + 1) - log_ratio(step)) /
                           (2 * (log_ratio(step) - log_ratio(step - 1))));
      }
      x[i] = at::lerp(aim, x[i], next / now);
      earlier[i] = clean;
    }
  }
  return x;
}

}  // namespace vla::foreact

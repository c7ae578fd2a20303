#ifndef VLA_WORKER_MODELS_FOREACT_SOLVER_H_
#define VLA_WORKER_MODELS_FOREACT_SOLVER_H_

#include "absl/functional/function_ref.h"
#include "worker/nn/block.h"

namespace vla::foreact {

// The network's time is a noise level times this.
inline constexpr double kTimeSteps = 1000;

// Moves a level in [0, 1] towards 1, if `shift` is above 1.
double ShiftLevel(double level, double shift);

// Follows x = (1 - level) * clean + level * noise from `noise` to level 0, by
// DPM-Solver++ of the second order. `velocity` takes x and the time, and gives
// noise - clean.
nn::Tensors Solve(
    nn::Tensors noise, int steps, double shift,
    absl::FunctionRef<nn::Tensors(const nn::Tensors&, double)> velocity);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_SOLVER_H_

#include "worker/train/optimizer.h"

#include <optional>

namespace vla {

Optimizer::Optimizer(const FlatParameters& parameters, at::Tensor gradients,
                     v1::OptimizerSettings settings)
    : parameters_(parameters),
      settings_(std::move(settings)),
      gradients_(std::move(gradients)),
      means_(at::zeros_like(gradients_)),
      squares_(at::zeros_like(gradients_)),
      updates_(at::zeros({}, gradients_.options().dtype(at::kLong))) {
  // The CUDA kernel counts a tensor's elements in 32 bits.
  constexpr int64_t kLongestStretch = 1 << 28;
  const auto& entries = parameters.entries();
  const auto key = [&](size_t i) {
    return std::pair(entries[i].lr, entries[i].weight_decay);
  };
  int64_t begin = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t end = entries[i].end;
    if (i + 1 < entries.size() && key(i + 1) == key(i) &&
        end - begin < kLongestStretch) {
      continue;
    }
    Group& group = groups_[key(i)];
    group.values.push_back(parameters.values().slice(0, begin, end));
    group.gradients.push_back(gradients_.slice(0, begin, end));
    group.means.push_back(means_.slice(0, begin, end));
    group.squares.push_back(squares_.slice(0, begin, end));
    begin = end;
  }
}

at::Tensor Optimizer::Step(double rate_factor) {
  // In two stages, because one float sum of millions of terms loses digits.
  at::Tensor norm = at::linalg_vector_norm(
      at::linalg_vector_norm(gradients_.view({-1, FlatParameters::kRowSize}), 2,
                             1)
          .to(at::kDouble));
  const at::Tensor finite = norm.isfinite();
  const at::Tensor skip = (~finite).to(at::kFloat);
  std::optional<at::Tensor> divisor;
  if (settings_.max_grad_norm() > 0) {
    divisor =
        ((norm + 1e-6) / settings_.max_grad_norm()).clamp_min(1).to(at::kFloat);
  }
  // The kernel reads the count, as a float, and does not advance it.
  const at::Tensor count = updates_.add_(finite).to(at::kFloat);
  for (const auto& [rates, group] : groups_) {
    const auto& [lr, weight_decay] = rates;
    at::_fused_adamw_(
        group.values, group.gradients, group.means, group.squares,
        /*max_exp_avg_sqs=*/{}, std::vector(group.values.size(), count),
        lr * rate_factor, settings_.betas(0), settings_.betas(1), weight_decay,
        settings_.eps(), /*amsgrad=*/false, /*maximize=*/false, divisor, skip);
  }
  return norm;
}

TensorMap Optimizer::State() const {
  TensorMap state = {{"updates", updates_}};
  for (const FlatParameters::Entry& entry : parameters_.entries()) {
    state["exp_avg/" + entry.name] = FlatParameters::View(means_, entry);
    state["exp_avg_sq/" + entry.name] = FlatParameters::View(squares_, entry);
  }
  return state;
}

}  // namespace vla

#include "worker/train/optimizer.h"

#include <optional>
#include <utility>

namespace vla {
namespace {

using Trained = ParameterStore::Trained;

// Whether the two, and the padding between them, can be updated as one.
bool ShareAStretch(const Trained& first, const Trained& next) {
  // The CUDA kernel counts a tensor's elements in 32 bits.
  constexpr int64_t kLongestStretch = 1 << 28;
  const int64_t distance = next.offset - first.offset;
  return first.rates == next.rates && distance < kLongestStretch &&
         next.slice.values.is_alias_of(first.slice.values) &&
         next.slice.values.storage_offset() -
                 first.slice.values.storage_offset() ==
             distance;
}

}  // namespace

Optimizer::Optimizer(const ParameterStore& store, v1::TrainSettings settings,
                     Collective shards)
    : store_(store),
      settings_(std::move(settings)),
      shards_(std::move(shards)),
      means_(at::zeros_like(store.gradients())),
      squares_(at::zeros_like(means_)),
      updates_(at::zeros({}, means_.options().dtype(at::kLong))) {
  if (settings_.has_ema()) averages_ = at::zeros_like(means_);
  const Trained* first = nullptr;
  int64_t end = 0;
  for (const Trained& own : store.trained()) {
    if (own.slice.values.numel() == 0) continue;
    if (first == nullptr || !ShareAStretch(*first, own)) {
      if (first != nullptr) AddStretch(*first, end);
      first = &own;
    }
    end = own.offset + own.slice.values.numel();
  }
  if (first != nullptr) AddStretch(*first, end);
}

void Optimizer::AddStretch(const Trained& first, int64_t end) {
  const auto part_of = [&](const at::Tensor& row) {
    return row.slice(0, first.offset, end);
  };
  Group& group = groups_[first.rates];
  group.values.push_back(
      first.slice.values.as_strided({end - first.offset}, {1}));
  group.gradients.push_back(part_of(store_.gradients()));
  group.means.push_back(part_of(means_));
  group.squares.push_back(part_of(squares_));
  if (averages_.defined()) group.averages.push_back(part_of(averages_));
}

at::Tensor Optimizer::GradientNorm() const {
  // In two stages, because one float sum of millions of terms loses digits.
  const at::Tensor squares =
      at::linalg_vector_norm(
          store_.gradients().view({-1, ParameterStore::kRowSize}), 2, 1)
          .to(at::kDouble)
          .square()
          .sum();
  shards_.StartSum(squares)();
  return squares.sqrt();
}

at::Tensor Optimizer::Step(double rate_factor) {
  const v1::OptimizerSettings& adam = settings_.optimizer();
  at::Tensor norm = GradientNorm();
  const at::Tensor finite = norm.isfinite();
  const at::Tensor skip = (~finite).to(at::kFloat);
  std::optional<at::Tensor> divisor;
  if (adam.max_grad_norm() > 0)
    divisor =
        ((norm + 1e-6) / adam.max_grad_norm()).clamp_min(1).to(at::kFloat);
  // The kernel reads the count, as a float, and does not advance it.
  const at::Tensor count = updates_.add_(finite).to(at::kFloat);
  for (const auto& [rates, group] : groups_) {
    at::_fused_adamw_(group.values, group.gradients, group.means, group.squares,
                      /*max_exp_avg_sqs=*/{},
                      std::vector(group.values.size(), count),
                      rates.lr * rate_factor, adam.betas(0), adam.betas(1),
                      rates.weight_decay, adam.eps(), /*amsgrad=*/false,
                      /*maximize=*/false, divisor, skip);
  }
  if (averages_.defined()) UpdateAverage(finite);
  return norm;
}

void Optimizer::UpdateAverage(const at::Tensor& finite) const {
  const at::Tensor count = updates_.to(at::kDouble);
  const at::Tensor most = settings_.ema().warmup() ? (count + 1) / (count + 10)
                                                   : at::ones_like(count);
  const at::Tensor share =
      ((1 - most.clamp_max(settings_.ema().decay())) * finite).to(at::kFloat);
  for (const auto& [rates, group] : groups_) {
    for (size_t i = 0; i < group.values.size(); ++i)
      group.averages[i].lerp_(group.values[i], share);
  }
}

TensorSlices Optimizer::State() const {
  TensorSlices state = store_.SlicesOf(means_, "exp_avg/");
  state.merge(store_.SlicesOf(squares_, "exp_avg_sq/"));
  state["updates"] = TensorSlice::Whole(updates_);
  return state;
}

TensorSlices Optimizer::Average() const {
  return averages_.defined() ? store_.SlicesOf(averages_) : TensorSlices();
}

}  // namespace vla

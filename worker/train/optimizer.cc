#include "worker/train/optimizer.h"

#include <algorithm>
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

at::Tensor MomentsOf(const ParameterStore& store, int which) {
  return store.pair() ? store.pair()->moments().at(which)
                      : at::zeros_like(store.gradients());
}

// In two stages, because one float sum of millions of terms loses digits.
at::Tensor NormsOfRows(const at::Tensor& gradients) {
  return at::linalg_vector_norm(gradients.view({-1, ParameterStore::kRowSize}),
                                2, 1);
}

at::Tensor NormsOfRows(const RankPair& pair) {
  constexpr int64_t kRow = ParameterStore::kRowSize;
  at::Tensor norms = at::zeros({pair.gradients().numel() / kRow});
  if (pair.end() > pair.begin()) {
    norms.slice(0, pair.begin() / kRow, pair.end() / kRow)
        .copy_(
            NormsOfRows(pair.gradients().slice(0, pair.begin(), pair.end())));
  }
  pair.ranks().StartSum(norms)();
  return norms;
}

}  // namespace

Optimizer::Optimizer(const ParameterStore& store, v1::TrainSettings settings,
                     Collective shards)
    : store_(store),
      settings_(std::move(settings)),
      shards_(std::move(shards)),
      means_(MomentsOf(store, 0)),
      squares_(MomentsOf(store, 1)),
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
  const at::Tensor values =
      first.slice.values.as_strided({end - first.offset}, {1});
  if (averages_.defined())
    averaged_.emplace_back(values, averages_.slice(0, first.offset, end));
  int64_t begin = first.offset;
  if (const std::optional<RankPair>& pair = store_.pair()) {
    begin = std::max(begin, pair->begin());
    end = std::min(end, pair->end());
    if (begin >= end) return;
  }
  Group& group = groups_[first.rates];
  group.values.push_back(values.narrow(0, begin - first.offset, end - begin));
  group.gradients.push_back(store_.gradients().slice(0, begin, end));
  group.means.push_back(means_.slice(0, begin, end));
  group.squares.push_back(squares_.slice(0, begin, end));
}

at::Tensor Optimizer::GradientNorm() const {
  const at::Tensor norms = store_.pair() ? NormsOfRows(*store_.pair())
                                         : NormsOfRows(store_.gradients());
  const at::Tensor squares = norms.to(at::kDouble).square().sum();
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
  if (store_.pair()) store_.pair()->ExchangeValues();
  if (averages_.defined()) UpdateAverage(finite);
  return norm;
}

void Optimizer::UpdateAverage(const at::Tensor& finite) const {
  const at::Tensor count = updates_.to(at::kDouble);
  const at::Tensor most = settings_.ema().warmup() ? (count + 1) / (count + 10)
                                                   : at::ones_like(count);
  const at::Tensor share =
      ((1 - most.clamp_max(settings_.ema().decay())) * finite).to(at::kFloat);
  for (const auto& [values, averages] : averaged_)
    averages.lerp_(values, share);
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

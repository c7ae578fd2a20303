#include "worker/train/whole_parameters.h"

#include <ranges>
#include <utility>

namespace vla {
namespace {

// In floats. A small first bucket gets the network going early.
constexpr int64_t kFirstBucketSize = (1 << 20) / 4;
constexpr int64_t kBucketSize = (25 << 20) / 4;

}  // namespace

WholeParameters::WholeParameters(const nn::Module& model,
                                 const TrainedRates& rates, Collective ranks)
    : ranks_(std::move(ranks)) {
  std::vector<nn::Weight> weights = model.Weights();
  int64_t size = 0;
  for (const nn::Weight& weight : weights) {
    if (rates.contains(weight.name)) {
      size += RoundUp(weight.tensor.numel(), kAlignment);
    } else {
      weight.tensor.set_data(at::empty_like(weight.tensor, ranks_.device()));
      frozen_[weight.name] = TensorSlice::Whole(weight.tensor);
    }
  }
  std::erase_if(weights, [&](const nn::Weight& weight) {
    return frozen_.contains(weight.name);
  });
  pair_ = RankPair::Form(ranks_, RoundUp(size, kRowSize), kRowSize);
  gradients_ = pair_ ? pair_->gradients()
                     : at::zeros({RoundUp(size, kRowSize)},
                                 at::device(ranks_.device()).dtype(at::kFloat));
  const at::Tensor values =
      pair_ ? pair_->values() : at::zeros_like(gradients_);

  int64_t end = 0;
  int64_t bucket_begin = 0;
  int slots = 0;
  for (const nn::Weight& weight : std::views::reverse(weights)) {
    const at::Tensor& parameter = weight.tensor;
    const auto part_of = [&](const at::Tensor& row) {
      return row.as_strided(parameter.sizes(), parameter.strides(), end);
    };
    parameter.set_data(part_of(values));
    trained_.push_back({weight.name, TensorSlice::Whole(parameter), end,
                        rates.at(weight.name)});
    OnGradient(parameter,
               [this, index = slots_.size()](const at::Tensor& gradient) {
                 Collect(slots_[index], gradient);
               });
    slots_.push_back({part_of(gradients_), buckets_.size()});
    end += RoundUp(parameter.numel(), kAlignment);
    ++slots;
    const int64_t full = buckets_.empty() ? kFirstBucketSize : kBucketSize;
    if (end - bucket_begin >= full || end == size) {
      buckets_.push_back({gradients_.slice(0, bucket_begin, end), slots});
      bucket_begin = end;
      slots = 0;
    }
  }
}

void WholeParameters::BeginUpdate(PhaseClock& /*clock*/) {
  in_flight_.clear();
  for (Slot& slot : slots_) slot.filled = false;
  for (Bucket& bucket : buckets_) bucket.slots_ready = 0;
}

void WholeParameters::BeginFromZero() {
  gradients_.zero_();
  for (Slot& slot : slots_) slot.filled = true;
}

void WholeParameters::Collect(Slot& slot, const at::Tensor& gradient) {
  // Copying the first one saves clearing the buffer between updates.
  if (std::exchange(slot.filled, true)) {
    slot.gradient.add_(gradient);
  } else {
    slot.gradient.copy_(gradient);
  }
  if (!last_pass_ || pair_) return;
  ++buckets_[slot.bucket].slots_ready;
  while (in_flight_.size() < buckets_.size()) {
    const Bucket& next = buckets_[in_flight_.size()];
    if (next.slots_ready < next.slots) break;
    SendNextBucket();
  }
}

void WholeParameters::SendNextBucket() {
  in_flight_.push_back(ranks_.StartSum(buckets_[in_flight_.size()].gradients));
}

void WholeParameters::EndUpdate() {
  for (const Slot& slot : slots_) {
    if (!slot.filled) slot.gradient.zero_();
  }
  if (pair_) {
    pair_->SumGradients();
    return;
  }
  while (in_flight_.size() < buckets_.size()) SendNextBucket();
  for (const Collective::Wait& wait : in_flight_) wait();
}

}  // namespace vla

#include "worker/train/gradient_reducer.h"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <functional>
#include <memory>
#include <utility>

namespace vla {
namespace {

// In floats. A small first bucket gets the network going early.
constexpr int64_t kFirstBucketSize = (1 << 20) / 4;
constexpr int64_t kBucketSize = (25 << 20) / 4;

// Runs once in a backward pass, when a parameter's gradient is complete.
class GradientHook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientHook(std::function<void(at::Tensor&)> take)
      : take_(std::move(take)) {}

  void operator()(const at::Tensor& parameter) override {
    take_(parameter.mutable_grad());
  }

 private:
  std::function<void(at::Tensor&)> take_;
};

}  // namespace

GradientReducer::GradientReducer(const FlatParameters& parameters,
                                 const Collective& ranks)
    : parameters_(parameters),
      ranks_(ranks),
      gradients_(at::zeros_like(parameters.values())) {
  int64_t begin = 0;
  int slots = 0;
  for (const FlatParameters::Entry& entry : parameters.entries()) {
    torch::autograd::impl::set_post_acc_grad_hooks(
        entry.parameter,
        std::make_unique<GradientHook>(
            [this, index = slots_.size()](at::Tensor& gradient) {
              Collect(slots_[index], gradient);
            }));
    slots_.push_back(
        {FlatParameters::View(gradients_, entry), buckets_.size()});
    ++slots;
    const int64_t full = buckets_.empty() ? kFirstBucketSize : kBucketSize;
    if (entry.end - begin >= full || entry.end == gradients_.numel()) {
      buckets_.push_back({gradients_.slice(0, begin, entry.end), slots});
      begin = entry.end;
      slots = 0;
    }
  }
}

GradientReducer::~GradientReducer() {
  for (const FlatParameters::Entry& entry : parameters_.entries()) {
    torch::autograd::impl::set_post_acc_grad_hooks(entry.parameter, nullptr);
  }
}

void GradientReducer::BeginUpdate() {
  last_pass_ = false;
  in_flight_.clear();
  for (Slot& slot : slots_) slot.filled = false;
  for (Bucket& bucket : buckets_) bucket.slots_ready = 0;
}

void GradientReducer::Collect(Slot& slot, at::Tensor& gradient) {
  // Copying the first one saves clearing the buffer between updates.
  if (std::exchange(slot.filled, true)) {
    slot.gradient.add_(gradient);
  } else {
    slot.gradient.copy_(gradient);
  }
  gradient.reset();
  if (!last_pass_) return;
  ++buckets_[slot.bucket].slots_ready;
  while (in_flight_.size() < buckets_.size()) {
    const Bucket& next = buckets_[in_flight_.size()];
    if (next.slots_ready < next.slots) break;
    SendNextBucket();
  }
}

void GradientReducer::SendNextBucket() {
  in_flight_.push_back(ranks_.StartSum(buckets_[in_flight_.size()].gradients));
}

void GradientReducer::Finish() {
  for (const Slot& slot : slots_) {
    if (!slot.filled) slot.gradient.zero_();
  }
  while (in_flight_.size() < buckets_.size()) SendNextBucket();
  for (const Collective::Wait& wait : in_flight_) wait();
}

}  // namespace vla

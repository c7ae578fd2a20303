#include "worker/train/parameter_store.h"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <memory>
#include <utility>

namespace vla {
namespace {

class GradientHook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientHook(std::function<void(const at::Tensor&)> take)
      : take_(std::move(take)) {}

  void operator()(const at::Tensor& parameter) override {
    take_(std::exchange(parameter.mutable_grad(), {}));
  }

 private:
  std::function<void(const at::Tensor&)> take_;
};

}  // namespace

ParameterStore::~ParameterStore() {
  for (const at::Tensor& parameter : hooked_)
    torch::autograd::impl::set_post_acc_grad_hooks(parameter, nullptr);
}

void ParameterStore::OnGradient(const at::Tensor& parameter,
                                std::function<void(const at::Tensor&)> take) {
  torch::autograd::impl::set_post_acc_grad_hooks(
      parameter, std::make_unique<GradientHook>(std::move(take)));
  hooked_.push_back(parameter);
}

TensorSlices ParameterStore::SlicesOf(const at::Tensor& row,
                                      const std::string& prefix) const {
  TensorSlices slices;
  for (const Trained& own : trained_) {
    const at::Tensor& values = own.slice.values;
    slices[prefix + own.name] = {
        own.slice.shape, own.slice.first,
        row.as_strided(values.sizes(), values.strides(), own.offset)};
  }
  return slices;
}

TensorSlices ParameterStore::TrainedWeights() const {
  TensorSlices slices;
  for (const Trained& own : trained_) slices[own.name] = own.slice;
  return slices;
}

}  // namespace vla

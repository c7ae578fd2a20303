#include "worker/kernels/dispatch.h"
#include "worker/kernels/operations.h"

namespace vla::kernels {
namespace {

// With fewer rows, copying the weights would take longer than using them.
constexpr int64_t kFewestRows = 4;

at::Tensor WithAUnitStep(const at::Tensor& matrix) {
  return matrix.stride(0) == 1 || matrix.stride(1) == 1 ? matrix
                                                        : matrix.contiguous();
}

Strided StridedOf(const at::Tensor& matrix) {
  return {Data(matrix), matrix.stride(0), matrix.stride(1)};
}

// Fills the contiguous `result`, whatever its shape.
at::Tensor Multiply(const at::Tensor& left, const at::Tensor& right,
                    at::Tensor result, const at::Tensor& bias = {}) {
  RECORD_FUNCTION("vla::multiply", std::vector<c10::IValue>({left, right}));
  ChosenRoutines().multiply({left.size(0), right.size(1), left.size(1),
                             StridedOf(WithAUnitStep(left)),
                             StridedOf(WithAUnitStep(right)), Data(result),
                             right.size(1), Data(bias)});
  return result;
}

at::Tensor AsMatrix(const at::Tensor& x) { return x.reshape({-1, x.size(-1)}); }

struct LinearFunction : torch::autograd::Function<LinearFunction> {
  static at::Tensor forward(Context* context, const at::Tensor& x,
                            const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias) {
    // A frozen layer need not keep its input.
    context->save_for_backward(
        {weight.requires_grad() ? x : at::Tensor(), weight});
    context->saved_data["biased"] = bias && bias->requires_grad();
    std::vector<int64_t> shape = x.sizes().vec();
    shape.back() = weight.size(0);
    return Multiply(AsMatrix(x), weight.t(), x.new_empty(shape),
                    bias ? bias->contiguous() : at::Tensor());
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const Gradients saved = context->get_saved_variables();
    const at::Tensor& weight = saved[1];
    const at::Tensor gradient = WithAUnitStep(AsMatrix(given[0]));
    Gradients of(3);
    if (context->needs_input_grad(0)) {
      std::vector<int64_t> shape = given[0].sizes().vec();
      shape.back() = weight.size(1);
      of[0] = Multiply(gradient, weight, weight.new_empty(shape));
    }
    if (context->needs_input_grad(1)) {
      const at::Tensor x = AsMatrix(saved[0]);
      // In the weight's own order, or autograd would copy it into that.
      of[1] =
          weight.stride(1) == 1
              ? Multiply(gradient.t(), x, x.new_empty(weight.sizes()))
              : Multiply(x.t(), gradient, x.new_empty(weight.t().sizes())).t();
    }
    if (context->saved_data["biased"].toBool()) of[2] = gradient.sum(0);
    return of;
  }
};

}  // namespace

at::Tensor Linear(const at::Tensor& x, const at::Tensor& weight,
                  const at::Tensor& bias) {
  // LibTorch also words the errors.
  if (!RoutinesTake({x, weight, bias}) || x.size(-1) != weight.size(1) ||
      (bias.defined() && bias.numel() != weight.size(0)) ||
      RowsOf(x).count < kFewestRows)
    return at::linear(x, weight, bias);
  return LinearFunction::apply(x, weight, IfDefined(bias));
}

}  // namespace vla::kernels

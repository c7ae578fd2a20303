#include "worker/kernels/dispatch.h"
#include "worker/kernels/operations.h"

namespace vla::kernels {
namespace {

at::Tensor ChannelsLast(const at::Tensor& x) {
  return x.defined() ? x.contiguous(at::MemoryFormat::ChannelsLast) : x;
}

at::Tensor NewChannelsLast(at::IntArrayRef shape) {
  return at::empty(shape, at::kFloat, at::MemoryFormat::ChannelsLast);
}

Convolution ShapeOf(const at::Tensor& x, const at::Tensor& weight,
                    int64_t stride, int64_t dilation) {
  return {x.size(0),      x.size(2),      x.size(3), x.size(1),
          weight.size(0), weight.size(2), stride,    dilation};
}

struct ConvolutionFunction : torch::autograd::Function<ConvolutionFunction> {
  // The options' shift and residual are arguments too, for their gradients.
  static at::Tensor forward(Context* context, const at::Tensor& x,
                            const at::Tensor& weight,
                            const std::optional<at::Tensor>& shift,
                            const std::optional<at::Tensor>& residual,
                            const ConvolutionOptions& options) {
    RECORD_FUNCTION("vla::convolve", std::vector<c10::IValue>({x, weight}));
    const Convolution shape =
        ShapeOf(x, weight, options.stride, options.dilation);
    at::Tensor output =
        NewChannelsLast({shape.images, shape.outputs, shape.OutputHeight(),
                         shape.OutputWidth()});
    TORCH_CHECK(!residual || residual->sizes() == output.sizes());
    ChosenRoutines().convolve(
        shape, Data(x), Data(weight),
        {Data(options.scale), Data(options.shift),
         Data(ChannelsLast(options.residual)), options.relu},
        Data(output));
    context->save_for_backward(
        {x, weight, options.scale, options.relu ? output : at::Tensor()});
    context->saved_data["stride"] = options.stride;
    context->saved_data["dilation"] = options.dilation;
    context->saved_data["shift"] = shift && shift->requires_grad();
    context->saved_data["residual"] = residual && residual->requires_grad();
    return output;
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const Gradients saved = context->get_saved_variables();
    const auto& [x, weight, scale, output] =
        std::tie(saved[0], saved[1], saved[2], saved[3]);
    RECORD_FUNCTION("vla::convolve_backward",
                    std::vector<c10::IValue>({x, weight}));
    const Routines& routines = ChosenRoutines();
    const Convolution shape =
        ShapeOf(x, weight, context->saved_data["stride"].toInt(),
                context->saved_data["dilation"].toInt());
    const bool has_residual = context->saved_data["residual"].toBool();
    const at::Tensor gradient = ChannelsLast(given[0]);
    Gradients of(5);
    at::Tensor of_sums = gradient;
    if (scale.defined() || output.defined()) {
      of_sums = NewChannelsLast(gradient.sizes());
      if (has_residual) of[3] = NewChannelsLast(gradient.sizes());
      routines.undo_epilogue({shape.OutputPixels(), shape.outputs},
                             {.scale = Data(scale), .relu = output.defined()},
                             Data(output), Data(gradient), Data(of_sums),
                             Data(of[3]));
    } else if (has_residual) {
      of[3] = gradient;
    }
    if (context->needs_input_grad(1)) {
      of[1] = NewChannelsLast(weight.sizes());
      routines.convolution_weight_gradient(shape, Data(of_sums), Data(x),
                                           Data(of[1]));
    }
    if (context->needs_input_grad(0)) {
      of[0] = NewChannelsLast(x.sizes());
      routines.convolution_input_gradient(shape, Data(of_sums), Data(weight),
                                          Data(of[0]));
    }
    if (context->saved_data["shift"].toBool()) of[2] = of_sums.sum({0, 2, 3});
    return of;
  }
};

at::Tensor ConvolveByLibTorch(const at::Tensor& x, const at::Tensor& weight,
                              const ConvolutionOptions& options) {
  const bool scaled = options.scale.defined();
  at::Tensor y =
      at::conv2d(x, weight, scaled ? at::Tensor() : options.shift,
                 options.stride, options.dilation * (weight.size(2) / 2),
                 options.dilation, options.groups);
  if (scaled) {
    y = y * options.scale.view({-1, 1, 1});
    if (options.shift.defined()) y.add_(options.shift.view({-1, 1, 1}));
  }
  if (options.residual.defined()) y.add_(options.residual);
  return options.relu ? y.relu_() : y;
}

}  // namespace

at::Tensor Convolve(const at::Tensor& x, const at::Tensor& weight,
                    const ConvolutionOptions& options) {
  // With few outputs, gathering the patches would take most of the time.
  constexpr int64_t kFewestOutputs = 32;
  if (!RoutinesTake(
          {x, weight, options.scale, options.shift, options.residual}) ||
      options.groups != 1 || x.dim() != 4 || x.size(1) != weight.size(1) ||
      weight.size(2) % 2 == 0 || weight.size(0) < kFewestOutputs)
    return ConvolveByLibTorch(x, weight, options);
  return ConvolutionFunction::apply(ChannelsLast(x), ChannelsLast(weight),
                                    IfDefined(options.shift),
                                    IfDefined(options.residual), options);
}

}  // namespace vla::kernels

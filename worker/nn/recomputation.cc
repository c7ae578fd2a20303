#include "worker/nn/recomputation.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <mutex>

#include "worker/nn/autocast.h"

namespace vla::nn {
namespace {

using torch::autograd::AutogradContext;

// Autograd takes only the defined ones.
Tensors Defined(Tensors tensors) {
  std::erase_if(tensors, [](const at::Tensor& x) { return !x.defined(); });
  return tensors;
}

std::vector<bool> WhichAreDefined(const Tensors& tensors) {
  std::vector<bool> defined(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) defined[i] = tensors[i].defined();
  return defined;
}

Tensors WithGaps(const Tensors& tensors, const std::vector<bool>& defined) {
  Tensors all(defined.size());
  for (size_t i = 0, next = 0; i < all.size(); ++i) {
    if (defined[i]) all[i] = tensors[next++];
  }
  return all;
}

// Returns the state before. An undefined `state` changes nothing.
at::Tensor SwapRandomState(at::Device device, const at::Tensor& state) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  at::Tensor before = generator.get_state();
  if (state.defined()) generator.set_state(state);
  return before;
}

struct Call : torch::CustomClassHolder {
  Block::Body body;
  Tensors parameters;
  std::vector<bool> defined_inputs;
  std::vector<bool> defined_outputs;
  at::Device device = at::kCPU;
  bool autocast = false;
  at::Tensor random_state;
};

// The parameters are arguments too. So there is a backward pass even behind a
// frozen encoder, and each parameter gets its gradient once, as it would
// without recomputation.
class Rerun : public torch::autograd::Function<Rerun> {
 public:
  static Tensors forward(AutogradContext* context, at::TensorList arguments,
                         const c10::intrusive_ptr<Call>& call) {
    Tensors inputs =
        arguments.slice(0, arguments.size() - call->parameters.size()).vec();
    context->save_for_backward(inputs);
    context->saved_data["call"] = c10::IValue::make_capsule(call);
    context->set_materialize_grads(false);
    // Or autocast would keep a cast that has no gradient, for others to use.
    for (at::Tensor& input : inputs) input = input.detach();
    const Tensors outputs = call->body(WithGaps(inputs, call->defined_inputs));
    call->defined_outputs = WhichAreDefined(outputs);
    at::autocast::clear_cache();
    return Defined(outputs);
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const auto call = c10::static_intrusive_pointer_cast<Call>(
        context->saved_data.at("call").toCapsule());
    Tensors arguments = context->get_saved_variables();
    for (at::Tensor& input : arguments)
      input = input.detach().requires_grad_(input.requires_grad());
    const Tensors outputs = Defined(RunAgain(*call, arguments));

    Tensors roots;
    Tensors seeds;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!gradients[i].defined() || !outputs[i].requires_grad()) continue;
      roots.push_back(outputs[i]);
      seeds.push_back(gradients[i]);
    }
    arguments.insert(arguments.end(), call->parameters.begin(),
                     call->parameters.end());
    // For `call`.
    arguments.emplace_back();
    if (roots.empty()) return Tensors(arguments.size());
    for (at::Tensor& argument : arguments) {
      if (argument.defined() && !argument.requires_grad()) argument.reset();
    }
    return WithGaps(
        torch::autograd::grad(roots, Defined(arguments), seeds,
                              /*retain_graph=*/false,
                              /*create_graph=*/false, /*allow_unused=*/true),
        WhichAreDefined(arguments));
  }

 private:
  static Tensors RunAgain(const Call& call, const Tensors& inputs) {
    const at::AutoGradMode with_gradients(true);
    const Bf16Autocast autocast(call.device, call.autocast);
    const at::Tensor later = SwapRandomState(call.device, call.random_state);
    Tensors outputs = call.body(WithGaps(inputs, call.defined_inputs));
    SwapRandomState(call.device, later);
    return outputs;
  }
};

}  // namespace

Tensors Recompute(const Tensors& inputs, const Tensors& parameters,
                  const Block::Body& body) {
  Tensors arguments = Defined(inputs);
  arguments.insert(arguments.end(), parameters.begin(), parameters.end());
  if (!at::GradMode::is_enabled() ||
      std::ranges::none_of(arguments, &at::Tensor::requires_grad))
    return body(inputs);
  const auto call = c10::make_intrusive<Call>();
  call->body = body;
  call->parameters = parameters;
  call->defined_inputs = WhichAreDefined(inputs);
  call->device = arguments.back().device();
  call->autocast = at::autocast::is_autocast_enabled(call->device.type());
  call->random_state = SwapRandomState(call->device, {});
  const Tensors outputs = Rerun::apply(at::TensorList(arguments), call);
  return WithGaps(outputs, call->defined_outputs);
}

}  // namespace vla::nn

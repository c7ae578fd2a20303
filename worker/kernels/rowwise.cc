#include "worker/kernels/dispatch.h"
#include "worker/kernels/operations.h"

namespace vla::kernels {
namespace {

at::Tensor Dropped(const at::Tensor& x, Context& context) {
  RECORD_FUNCTION("vla::dropout", std::vector<c10::IValue>({x}));
  at::Tensor output = x.new_empty(x.sizes());
  ChosenRoutines().drop(
      RowsOf(x),
      {context.saved_data["probability"].toDouble(),
       static_cast<uint64_t>(context.saved_data["seed"].toInt())},
      Data(x.contiguous()), Data(output));
  return output;
}

struct DropoutFunction : torch::autograd::Function<DropoutFunction> {
  static at::Tensor forward(Context* context, const at::Tensor& x,
                            const DropoutDraw& draw) {
    context->saved_data["probability"] = draw.probability;
    context->saved_data["seed"] = static_cast<int64_t>(draw.seed);
    return Dropped(x, *context);
  }

  static Gradients backward(Context* context, const Gradients& given) {
    return {Dropped(given[0], *context), {}};
  }
};

struct RmsNormFunction : torch::autograd::Function<RmsNormFunction> {
  static at::Tensor forward(Context* context, const at::Tensor& x,
                            const at::Tensor& weight, double epsilon) {
    RECORD_FUNCTION("vla::rms_norm", std::vector<c10::IValue>({x}));
    at::Tensor output = at::empty_like(x);
    const at::Tensor factors = x.new_empty(RowsOf(x).count);
    ChosenRoutines().rms_norm(RowsOf(x), Data(x), Data(weight),
                              static_cast<float>(epsilon), Data(output),
                              Data(factors));
    context->save_for_backward({x, weight, factors});
    return output;
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const Gradients saved = context->get_saved_variables();
    RECORD_FUNCTION("vla::rms_norm_backward",
                    std::vector<c10::IValue>({saved[0]}));
    Gradients of = {at::empty_like(saved[0]), at::empty_like(saved[1]), {}};
    ChosenRoutines().rms_norm_gradients(
        RowsOf(saved[0]), Data(saved[0]), Data(saved[1]), Data(saved[2]),
        Data(given[0].contiguous()), Data(of[0]), Data(of[1]));
    return of;
  }
};

struct GateFunction : torch::autograd::Function<GateFunction> {
  static at::Tensor forward(Context* context, const at::Tensor& gate,
                            const at::Tensor& x) {
    RECORD_FUNCTION("vla::silu_gate", std::vector<c10::IValue>({x}));
    at::Tensor output = at::empty_like(x);
    ChosenRoutines().gate(RowsOf(x), Data(gate), Data(x), Data(output));
    context->save_for_backward({gate, x});
    return output;
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const Gradients saved = context->get_saved_variables();
    RECORD_FUNCTION("vla::silu_gate_backward",
                    std::vector<c10::IValue>({saved[0]}));
    Gradients of = {at::empty_like(saved[0]), at::empty_like(saved[1])};
    ChosenRoutines().gate_gradients(RowsOf(saved[0]), Data(saved[0]),
                                    Data(saved[1]), Data(given[0].contiguous()),
                                    Data(of[0]), Data(of[1]));
    return of;
  }
};

struct LogProbabilityFunction
    : torch::autograd::Function<LogProbabilityFunction> {
  static at::Tensor forward(Context* context, const at::Tensor& logits,
                            const at::Tensor& ids) {
    RECORD_FUNCTION("vla::log_probabilities",
                    std::vector<c10::IValue>({logits}));
    const at::Tensor log_sums = logits.new_empty(logits.size(0));
    ChosenRoutines().log_sum_exp(RowsOf(logits), Data(logits), Data(log_sums));
    context->save_for_backward({logits, log_sums, ids});
    return logits.gather(1, ids.unsqueeze(1)).squeeze(1) - log_sums;
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const Gradients saved = context->get_saved_variables();
    RECORD_FUNCTION("vla::log_probabilities_backward",
                    std::vector<c10::IValue>({saved[0]}));
    const at::Tensor of_logits = at::empty_like(saved[0]);
    ChosenRoutines().log_sum_exp_gradient(
        RowsOf(saved[0]), Data(saved[0]), Data(saved[1]),
        Data(given[0].neg().contiguous()), Data(of_logits));
    of_logits.scatter_add_(1, saved[2].unsqueeze(1), given[0].unsqueeze(1));
    return {of_logits, {}};
  }
};

}  // namespace

at::Tensor Dropout(const at::Tensor& x, double probability, bool training) {
  if (!training || probability == 0) return x;
  if (!RoutinesTake({x}) || probability >= 1)
    return at::dropout(x, probability, training);
  return DropoutFunction::apply(x, DrawDropout(probability));
}

at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight,
                   double epsilon) {
  if (!RoutinesTake({x, weight}) || weight.numel() != x.size(-1))
    return at::rms_norm(x, weight.sizes(), weight, epsilon);
  return RmsNormFunction::apply(x.contiguous(), weight.contiguous(), epsilon);
}

at::Tensor SiluGate(const at::Tensor& gate, const at::Tensor& x) {
  if (!RoutinesTake({gate, x}) || gate.sizes() != x.sizes())
    return at::silu(gate) * x;
  return GateFunction::apply(gate.contiguous(), x.contiguous());
}

at::Tensor LogProbabilities(const at::Tensor& logits, const at::Tensor& ids) {
  if (!RoutinesTake({logits}))
    return logits.log_softmax(1).gather(1, ids.unsqueeze(1)).squeeze(1);
  return LogProbabilityFunction::apply(logits.contiguous(), ids);
}

}  // namespace vla::kernels

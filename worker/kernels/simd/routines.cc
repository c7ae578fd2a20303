#include "worker/kernels/routines.h"

#include "worker/kernels/simd/attention.h"
#include "worker/kernels/simd/convolutions.h"
#include "worker/kernels/simd/products.h"
#include "worker/kernels/simd/rows.h"

namespace vla::kernels::VLA_ISA {
namespace {

template <auto kWinograd, auto kPatches, typename... Arguments>
void Faster(const Convolution& shape, Arguments... arguments) {
  (winograd::Serves(shape) ? kWinograd : kPatches)(shape, arguments...);
}

}  // namespace

constinit const Routines kRoutines = {
    .multiply = Multiply,
    .convolve = Faster<winograd::Convolve, patches::Convolve>,
    .undo_epilogue = UndoEpilogue,
    .convolution_input_gradient =
        Faster<winograd::InputGradient, patches::InputGradient>,
    .convolution_weight_gradient =
        Faster<winograd::WeightGradient, patches::WeightGradient>,
    .attend = Attend,
    .attention_gradients = FindAttentionGradients,
    .drop = Drop,
    .rms_norm = RmsNorm,
    .rms_norm_gradients = RmsNormGradients,
    .gate = Gate,
    .gate_gradients = GateGradients,
    .log_sum_exp = LogSumExp,
    .log_sum_exp_gradient = LogSumExpGradient};

}  // namespace vla::kernels::VLA_ISA

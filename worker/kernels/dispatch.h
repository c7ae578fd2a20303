// What the operations share: the choice of routines, and autograd.
#ifndef VLA_WORKER_KERNELS_DISPATCH_H_
#define VLA_WORKER_KERNELS_DISPATCH_H_

#include <ATen/ATen.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/custom_function.h>

#include <initializer_list>
#include <optional>

#include "worker/kernels/routines.h"

namespace vla::kernels {

using Context = torch::autograd::AutogradContext;
using Gradients = torch::autograd::variable_list;

// Whether the routines can take these, of which some may be undefined.
bool RoutinesTake(std::initializer_list<at::Tensor> tensors);

// For the instruction set that LibTorch chose, which the resolved job records.
// REQUIRES: RoutinesTake() has said yes.
const Routines& ChosenRoutines();

// Advances the CPU's default generator, unless the probability is 0.
DropoutDraw DrawDropout(double probability);

// Null if it is undefined.
inline float* Data(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

// Autograd takes no undefined tensor as an argument.
inline std::optional<at::Tensor> IfDefined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

inline Rows RowsOf(const at::Tensor& tensor) {
  return {tensor.numel() / tensor.size(-1), tensor.size(-1)};
}

}  // namespace vla::kernels

#endif  // VLA_WORKER_KERNELS_DISPATCH_H_

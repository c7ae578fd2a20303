#include "worker/models/model.h"

namespace vla {

TensorMap Model::Tensors() const {
  TensorMap tensors;
  for (const nn::Weight& weight : Weights())
    tensors[weight.name] = weight.tensor;
  return tensors;
}

Batch ToDevice(const Batch& batch, at::Device device) {
  Batch moved;
  for (const auto& [key, tensor] : batch) {
    moved[key] = tensor.to(device, /*non_blocking=*/true);
  }
  return moved;
}

}  // namespace vla

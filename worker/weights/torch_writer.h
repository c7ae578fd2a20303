#ifndef VLA_WORKER_WEIGHTS_TORCH_WRITER_H_
#define VLA_WORKER_WEIGHTS_TORCH_WRITER_H_

#include <string>

#include "worker/weights/safetensors.h"

namespace vla {

// A .pth file of a few small tensors, which torch.load reads with weights_only.
std::string TorchFileBytes(const TensorMap& tensors);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_TORCH_WRITER_H_

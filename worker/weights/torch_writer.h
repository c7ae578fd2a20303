#ifndef VLA_WORKER_WEIGHTS_TORCH_WRITER_H_
#define VLA_WORKER_WEIGHTS_TORCH_WRITER_H_

#include <string>

#include "worker/weights/safetensors.h"

namespace vla {

// A file that torch.load reads with weights_only. The arguments are as for
// WriteSafetensors(). With `within`, the tensors' dictionary is the value of
// that key in another.
absl::Status WriteTorchFile(const TensorMap& outline,
                            const TensorSource& source, FileWriter& file,
                            const std::string& within = "");

// The same for a few small tensors.
std::string TorchFileBytes(const TensorMap& tensors);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_TORCH_WRITER_H_

#ifndef VLA_WORKER_WEIGHTS_WEIGHTS_FORMAT_H_
#define VLA_WORKER_WEIGHTS_WEIGHTS_FORMAT_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <optional>
#include <string>

namespace vla {

// How a model's folder holds its weights, under transformers' file names.
struct WeightsFormat {
  // Of the floating-point tensors. Others keep theirs.
  at::ScalarType type = at::kFloat;
  // A larger tensor gets a shard of its own. None means one file.
  std::optional<int64_t> max_shard_bytes = {};
  // PyTorch's .bin files, in place of safetensors.
  bool pickled = false;
  // In place of "model" and "pytorch_model".
  std::optional<std::string> stem = {};
};

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_WEIGHTS_FORMAT_H_

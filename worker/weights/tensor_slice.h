// The part of a tensor that one rank holds.
#ifndef VLA_WORKER_WEIGHTS_TENSOR_SLICE_H_
#define VLA_WORKER_WEIGHTS_TENSOR_SLICE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "worker/weights/safetensors.h"
#include "worker/weights/stored_tensor.h"

namespace vla {

struct TensorSlice {
  static TensorSlice Whole(const at::Tensor& tensor) {
    return {tensor.sizes().vec(), 0, tensor.detach()};
  }

  bool is_whole() const { return values.sizes() == shape; }
  // `stored` has the whole shape. Only this part of it is read.
  absl::Status ReadFrom(const StoredTensor& stored) const;

  // Of the whole tensor.
  std::vector<int64_t> shape;
  // Counted in row-major order.
  int64_t first;
  // The whole tensor with any strides, or one row of its elements from `first`
  // on, which may be empty.
  at::Tensor values;
};

using TensorSlices = std::map<std::string, TensorSlice>;

TensorSlices WholeSlices(const TensorMap& tensors);

// What a file calls the slice of the tensor `name`: "NAME@3x224x224@FIRST".
std::string SliceName(const std::string& name, const TensorSlice& slice);

// The whole tensors, from slices under such names. DataLoss unless they have
// every element once.
absl::StatusOr<StoredTensors> JoinSlices(const StoredTensors& slices);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_TENSOR_SLICE_H_

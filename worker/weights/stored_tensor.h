#ifndef VLA_WORKER_WEIGHTS_STORED_TENSOR_H_
#define VLA_WORKER_WEIGHTS_STORED_TENSOR_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

// A tensor that is still in its file, which it keeps open. Cheap to copy.
class StoredTensor {
 public:
  // Fills all of `out` from `offset` bytes into a storage. Thread-safe.
  using Storage = std::function<absl::Status(int64_t offset, std::span<char>)>;

  struct Layout {
    at::ScalarType type = at::kFloat;
    std::vector<int64_t> shape = {};
    // Both count elements. No strides mean a contiguous tensor.
    std::vector<int64_t> strides = {};
    int64_t offset = 0;
  };
  // DataLoss unless the tensor lies within the storage's `bytes`.
  static absl::StatusOr<StoredTensor> Create(Layout layout, Storage storage,
                                             int64_t bytes);

  // Of a tensor that is in memory after all.
  static StoredTensor Holding(const at::Tensor& tensor);
  // One after the other along their first dimension.
  // REQUIRES: there are some, of one type and one shape, which is not empty.
  static StoredTensor Joining(std::vector<StoredTensor> parts);

  at::ScalarType type() const { return layout_.type; }
  const std::vector<int64_t>& shape() const { return layout_.shape; }
  int64_t numel() const;

  // As at::Tensor::narrow(). Only that part is then read.
  StoredTensor Narrow(int64_t dim, int64_t start, int64_t length) const;
  // With its dimensions in reverse order.
  StoredTensor Transposed() const;

  // On the CPU, in the stored type.
  absl::StatusOr<at::Tensor> Read() const;
  // `target` has the stored shape, and any type, device and strides. It passes
  // through memory in pieces of a few MB.
  absl::Status ReadInto(const at::Tensor& target) const;
  // The elements from `first` on, in row-major order, into the row `target`.
  absl::Status ReadRangeInto(int64_t first, const at::Tensor& target) const;

 private:
  StoredTensor(Layout layout, Storage storage);
  // Elements from the first to the last.
  int64_t Extent() const;

  Layout layout_;
  Storage storage_;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// The storage that begins `start` bytes into the file.
StoredTensor::Storage StorageIn(std::shared_ptr<const FileReader> file,
                                int64_t start);

inline std::span<char> BytesOf(const at::Tensor& contiguous) {
  return {static_cast<char*>(contiguous.data_ptr()), contiguous.nbytes()};
}

// "[3, 224, 224]".
std::string FormatShape(at::IntArrayRef shape);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_STORED_TENSOR_H_

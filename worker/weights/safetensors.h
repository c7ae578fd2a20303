// The safetensors file format. Tensors pass through one at a time.
#ifndef VLA_WORKER_WEIGHTS_SAFETENSORS_H_
#define VLA_WORKER_WEIGHTS_SAFETENSORS_H_

#include <ATen/ATen.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/base/files.h"
#include "worker/weights/stored_tensor.h"

namespace vla {

using TensorMap = std::map<std::string, at::Tensor>;

// Gives the values of a tensor that is about to be written.
using TensorSource =
    std::function<absl::StatusOr<at::Tensor>(const std::string& name)>;

// Takes only names, shapes and types from `outline`, and asks for one tensor at
// a time.
absl::Status WriteSafetensors(const TensorMap& outline,
                              const TensorSource& source, FileWriter& file);

// The tensors may have any device and strides. Equal tensors give equal bytes.
absl::Status WriteSafetensors(const TensorMap& tensors, FileWriter& file);
// Writes and syncs a whole file.
absl::Status WriteSafetensors(const TensorMap& tensors, const fs::path& path);

class SafetensorsReader {
 public:
  // Checks the header against the file. DataLoss if they disagree.
  static absl::StatusOr<SafetensorsReader> Open(const fs::path& path);

  std::vector<std::string> Names() const;
  const StoredTensors& tensors() const { return tensors_; }

  absl::StatusOr<at::Tensor> Read(const std::string& name) const;
  // `target` has the stored shape and type, and any device and strides.
  absl::Status ReadInto(const std::string& name,
                        const at::Tensor& target) const;

 private:
  SafetensorsReader(fs::path path, StoredTensors tensors)
      : path_(std::move(path)), tensors_(std::move(tensors)) {}
  absl::StatusOr<const StoredTensor*> Find(const std::string& name) const;

  fs::path path_;
  StoredTensors tensors_;
};

// All of a small file.
absl::StatusOr<TensorMap> ReadSafetensors(const fs::path& path);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_SAFETENSORS_H_

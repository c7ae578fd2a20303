// The tensors in a pickle that torch.save() wrote.
#ifndef VLA_WORKER_WEIGHTS_TORCH_TENSORS_H_
#define VLA_WORKER_WEIGHTS_TORCH_TENSORS_H_

#include <map>
#include <string>
#include <string_view>

#include "worker/weights/pickle.h"
#include "worker/weights/stored_tensor.h"

namespace vla {

// Whether a global is one that tensors, NumPy's numbers or sets are made with.
bool IsPlainTorchGlobal(std::string_view global);

// What a persistent id says of a storage.
struct StorageId {
  static absl::StatusOr<StorageId> From(const PickleValue& persistent);

  std::string key;
  at::ScalarType type = at::kByte;
  // In the old format, the element at which a view of the storage starts.
  int64_t view_offset = 0;
};

struct TorchStorage {
  StoredTensor::Storage read;
  int64_t bytes = 0;
};
// By key.
using TorchStorages = std::map<std::string, TorchStorage>;

// By their dotted keys. Other values are passed over. See OpenWeights() for
// `within`.
absl::StatusOr<StoredTensors> FindTensors(const PickleValue& root,
                                          const std::string& within,
                                          const TorchStorages& storages);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_TORCH_TENSORS_H_

// The files of torch.save(): a zip archive, or before PyTorch 1.6 a row of
// pickles with the storages behind them.
#ifndef VLA_WORKER_WEIGHTS_TORCH_FILE_H_
#define VLA_WORKER_WEIGHTS_TORCH_FILE_H_

#include <string>

#include "common/base/files.h"
#include "worker/weights/stored_tensor.h"

namespace vla {

// Runs no code. See OpenWeights() for `within`.
absl::StatusOr<StoredTensors> OpenTorchFile(FileReader file,
                                            const std::string& within);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_TORCH_FILE_H_

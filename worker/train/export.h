#ifndef VLA_WORKER_TRAIN_EXPORT_H_
#define VLA_WORKER_TRAIN_EXPORT_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "proto/evaluation.pb.h"

namespace vla {

struct ExportOptions {
  // If not empty, the other data sets' robots are left out.
  std::string dataset = {};
  v1::Weights::Choice weights = v1::Weights::AUTO;
  // As in WeightsFormat. The defaults are the family's.
  std::optional<at::ScalarType> type = {};
  std::optional<int64_t> max_shard_bytes = {};
  std::optional<bool> pickled = {};
  // Only what LoRA trained, for peft, and no manifest. Otherwise it is merged.
  bool adapter = false;
};

struct Exported {
  // The weights are the moving average.
  bool averaged = false;
  std::vector<std::string> warnings;
};

// Writes the family's upstream format to `to`, which is missing or empty, with
// a manifest that lets it be opened as a checkpoint for inference. The weights
// pass through memory one tensor at a time.
absl::StatusOr<Exported> Export(const fs::path& checkpoint,
                                const ExportOptions& options,
                                const fs::path& to);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_EXPORT_H_

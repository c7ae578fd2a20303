// An adapter's folder, as peft saves and loads it.
#ifndef VLA_WORKER_TRAIN_PEFT_FOLDER_H_
#define VLA_WORKER_TRAIN_PEFT_FOLDER_H_

#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla {

// Writes what LoRA trained of `weights`, which are the model's, into an empty
// folder. Returns warnings about what peft will need, or cannot do.
absl::StatusOr<std::vector<std::string>> WritePeftFolder(
    const v1::Job& job, const Model& model, const StoredTensors& weights,
    const Assets& assets, WeightsFormat format, const fs::path& folder);

bool IsPeftFolder(const fs::path& path);
// For training its adapters further. Refuses a job whose own would compute
// something else with them.
absl::StatusOr<LoadRules> RulesForPeftFolder(const v1::Job& job,
                                             const fs::path& folder);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PEFT_FOLDER_H_

// LoRA, for any model: which matrices get adapters, and what is then trained.
#ifndef VLA_WORKER_MODELS_ADAPTERS_H_
#define VLA_WORKER_MODELS_ADAPTERS_H_

#include <string>
#include <vector>

#include "worker/models/model.h"
#include "worker/nn/matrix.h"

namespace vla {

// Matches the names of adapters' tensors.
inline constexpr char kAdapterPattern[] = "*.lora_*";

double AlphaOf(const v1::LoraSettings& settings);
// Whether `settings` names the matrix of that module.
bool IsTarget(const v1::LoraSettings& settings, const std::string& module,
              nn::Matrix::Kind kind);
// Whether it has that tensor trained whole.
bool IsSaved(const v1::LoraSettings& settings, const std::string& tensor);

// Adapts the targets that the family does not freeze. Refuses a pattern that
// has no effect.
absl::Status AddAdapters(const v1::LoraSettings& settings, Model& model);

// Model::GroupOf(), but it freezes copies, and with LoRA all that is neither an
// adapter nor saved.
v1::OptimizerSettings::Group DefaultGroupOf(const v1::TrainSettings& train,
                                            const Model& model,
                                            const nn::Weight& parameter);

struct AdaptedMatrix {
  // These are the names of its module, and of its three tensors.
  std::string module;
  std::string weight;
  std::string down;
  std::string up;
  const nn::Matrix& matrix;
};
std::vector<AdaptedMatrix> AdaptedMatrices(const Model& model);

// Folds the model's adapters into their matrices, which are then computed as
// they are read. REQUIRES: `weights` has the model's names and shapes.
absl::Status MergeAdapters(const Model& model, StoredTensors& weights);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_ADAPTERS_H_

#include "worker/models/model.h"

#include <utility>

#include "worker/models/host_entries.h"

namespace vla {

namespace {

constexpr char kOriginsKey[] = "action_origins";

}  // namespace

Model::Model(const v1::DataProfile& data) : data_(data), embodiments_(data) {}

absl::StatusOr<std::vector<Grader>> Model::Pose(
    Samples& samples, std::span<const uint64_t> seeds) const {
  std::vector<Grader> graders(samples.datasets.size());
  for (size_t i = 0; i < samples.makers.size(); ++i) {
    if (!samples.makers[i]) continue;
    VLA_ASSIGN_OR_RETURN(
        Exercise exercise,
        samples.makers[i](seeds[i], [this](const Conversation& drawn) {
          return Fits(drawn);
        }));
    samples.conversations[i] = std::move(exercise.conversation);
    graders[i] = std::move(exercise.grader);
  }
  return graders;
}

Batch Model::Prepare(Samples samples, std::span<const uint64_t> seeds) const {
  const at::Tensor datasets = at::tensor(samples.datasets);
  const at::Tensor origins = embodiments_.Normalize(datasets, samples.tensors);
  Batch batch = Arrange(std::move(samples), seeds);
  batch[kDatasetKey] = datasets;
  batch[kOriginsKey] = origins;
  return batch;
}

at::Tensor Model::Predict(const Batch& batch) const {
  return embodiments_.RestoreActions(
      batch.at(kDatasetKey).cpu(), batch.at(kOriginsKey).cpu(),
      PredictNormalized(batch).to(at::kCPU, at::kFloat));
}

at::Tensor Model::PredictNormalized(const Batch& /*batch*/) const {
  TORCH_CHECK(false, "this model predicts no actions");
}

at::Tensor Model::PredictMean(const Batch& batch) const {
  return embodiments_.MeanActions(batch.at(kDatasetKey).cpu()) +
         batch.at(kOriginsKey).cpu();
}

TensorMap Model::Tensors() const {
  TensorMap tensors;
  for (const nn::Weight& weight : Weights()) {
    if (!nn::IsCopy(weight.name)) tensors[weight.name] = weight.tensor;
  }
  return tensors;
}

at::Tensor UnknownActions(const TensorMap& normalized) {
  return normalized.at(PaddingKey(kAction)).unsqueeze(2) |
         normalized.at(AbsentKey(kAction)).unsqueeze(1);
}

Batch ToDevice(const Batch& batch, at::Device device) {
  Batch moved;
  for (const auto& [key, tensor] : batch) {
    moved[key] =
        StaysOnHost(key) ? tensor : tensor.to(device, /*non_blocking=*/true);
  }
  return moved;
}

}  // namespace vla

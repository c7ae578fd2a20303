#include "worker/serve/trained_policy.h"

#include <utility>

#include "worker/data/resize.h"

namespace vla {

TrainedPolicy::TrainedPolicy(v1::Manifest manifest,
                             std::unique_ptr<Model> model, at::Device device,
                             int dataset)
    : manifest_(std::move(manifest)),
      model_(std::move(model)),
      device_(device),
      dataset_(dataset) {
  for (const v1::Feature& feature : robot().features()) {
    if (feature.name() != kAction && !feature.has_target())
      inputs_.push_back(feature);
  }
}

absl::StatusOr<TrainedPolicy> TrainedPolicy::Load(const Checkpoint& checkpoint,
                                                  at::Device device,
                                                  const std::string& dataset) {
  VLA_ASSIGN_OR_RETURN(const int chosen,
                       ChooseRobot(checkpoint.manifest().data(), dataset));
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                       checkpoint.LoadModel(device));
  return TrainedPolicy(checkpoint.manifest(), std::move(model), device, chosen);
}

const v1::Feature::Vector& TrainedPolicy::action() const {
  return FindFeature(robot(), kAction)->vector();
}

std::array<int64_t, 2> TrainedPolicy::PictureSize(
    const v1::Feature& camera) const {
  const auto& size = manifest_.job().data().image_size();
  const v1::Feature::Camera& shared =
      FindFeature(manifest_.data(), camera.name())->camera();
  if (size.empty()) return {shared.height(), shared.width()};
  return {size[0], size[1]};
}

at::Tensor TrainedPolicy::Predict(std::span<const Observation> observations,
                                  std::span<const uint64_t> seeds) const {
  const int64_t count = std::ssize(observations);
  Samples samples = {{}, std::vector<int64_t>(count, dataset_)};
  for (const v1::Feature& input : manifest_.data().features()) {
    if (input.name() == kAction || input.has_target()) continue;
    if (input.has_text()) {
      for (const Observation& observation : observations)
        samples.tasks.push_back(observation.task);
      continue;
    }
    const auto [height, width] = PictureSize(input);
    const at::Tensor& values = samples.tensors[input.name()] =
        input.has_camera()
            ? at::zeros({count, 1, height, width, 3}, at::kByte)
            : at::zeros({count, 1, input.vector().width()}, at::kFloat);
    samples.tensors[PaddingKey(input.name())] =
        at::zeros({count, 1}, at::kBool);
    const v1::Feature* own = FindFeature(robot(), input.name());
    for (int64_t i = 0; own && i < count; ++i) {
      const at::Tensor sensed =
          observations[i].tensors.at(input.name()).contiguous();
      if (input.has_camera()) {
        ResizeInto(ViewOf(sensed), values[i][0]);
      } else {
        values[i][0].index_copy_(0, SlotsOf(own->vector()), sensed);
      }
    }
  }
  return model_
      ->Predict(ToDevice(model_->Prepare(std::move(samples), seeds), device_))
      .index_select(2, SlotsOf(action()));
}

}  // namespace vla

#include "worker/serve/trained_policy.h"

#include <utility>

#include "worker/data/resize.h"

namespace vla {

TrainedPolicy::TrainedPolicy(v1::Manifest manifest,
                             std::unique_ptr<Model> model, at::Device device)
    : manifest_(std::move(manifest)),
      model_(std::move(model)),
      device_(device) {
  for (const v1::Feature& feature : manifest_.data().features()) {
    if (feature.name() != kAction) inputs_.push_back(feature);
  }
}

absl::StatusOr<TrainedPolicy> TrainedPolicy::Load(const Checkpoint& checkpoint,
                                                  at::Device device) {
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                       checkpoint.LoadModel(device));
  return TrainedPolicy(checkpoint.manifest(), std::move(model), device);
}

const v1::Feature::Vector& TrainedPolicy::action() const {
  return FindFeature(manifest_.data(), kAction)->vector();
}

std::array<int64_t, 2> TrainedPolicy::PictureSize(
    const v1::Feature& camera) const {
  const auto& size = manifest_.job().data().image_size();
  if (size.empty()) return {camera.camera().height(), camera.camera().width()};
  return {size[0], size[1]};
}

at::Tensor TrainedPolicy::Predict(std::span<const Observation> observations,
                                  std::span<const uint64_t> seeds) const {
  const int64_t count = std::ssize(observations);
  Batch samples;
  for (const v1::Feature& input : inputs_) {
    const auto [height, width] = PictureSize(input);
    const at::Tensor& values = samples[input.name()] =
        input.has_camera()
            ? at::empty({count, 1, height, width, 3}, at::kByte)
            : at::empty({count, 1, input.vector().width()}, at::kFloat);
    for (int64_t i = 0; i < count; ++i) {
      const at::Tensor sensed = observations[i].at(input.name()).contiguous();
      if (input.has_camera()) {
        const auto columns = static_cast<int>(sensed.size(1));
        ResizeInto({sensed.const_data_ptr<uint8_t>(),
                    static_cast<int>(sensed.size(0)), columns, 3 * columns},
                   values[i][0]);
      } else {
        values[i][0].copy_(sensed);
      }
    }
    samples[PaddingKey(input.name())] = at::zeros({count, 1}, at::kBool);
  }
  return model_->Predict(
      ToDevice(model_->Prepare(std::move(samples), seeds), device_));
}

}  // namespace vla

#include "worker/serve/trained_policy.h"

#include <algorithm>
#include <utility>

#include "common/base/random.h"
#include "worker/data/resize.h"
#include "worker/models/picture_model.h"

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

bool TrainedPolicy::ReadsInstruction() const {
  return std::ranges::any_of(inputs_, &v1::Feature::has_text);
}

std::map<std::string, std::string> TrainedPolicy::Views() const {
  std::map<std::string, std::string> views;
  for (const v1::Feature& input : inputs_) {
    if (input.camera().has_view()) views[input.camera().view()] = input.name();
  }
  return views;
}

std::array<int64_t, 2> TrainedPolicy::PictureSize(
    const v1::Feature& camera) const {
  return SeenSize(manifest_.job().data().image_size(),
                  FindFeature(manifest_.data(), camera.name())->camera());
}

void TrainedPolicy::Remember(Observation observation, History& history) const {
  for (const v1::Feature& input : inputs_) {
    if (!input.has_camera()) continue;
    at::Tensor& picture = observation.tensors.at(input.name());
    const at::Tensor sensed = picture.contiguous();
    const auto [height, width] = PictureSize(input);
    picture = at::empty({height, width, 3}, at::kByte);
    ResizeInto(ViewOf(sensed), picture);
  }
  if (!history.empty() && history.back().task != observation.task)
    history.clear();
  history.push_back(std::move(observation));
  if (std::ssize(history) > model_->execution().history) history.pop_front();
}

Batch TrainedPolicy::BatchOf(std::span<const History> histories,
                             std::span<const uint64_t> seeds) const {
  const int64_t count = std::ssize(histories);
  std::vector<int64_t> lengths(count);
  std::ranges::transform(histories, lengths.begin(), &History::size);
  const int64_t steps = std::ranges::max(lengths);
  Samples samples = {{}, std::vector<int64_t>(count, dataset_)};
  for (const v1::Feature& input : manifest_.data().features()) {
    if (input.name() == kAction || input.has_target()) continue;
    if (input.has_text()) {
      for (const History& history : histories)
        samples.tasks.push_back(history.back().task);
      continue;
    }
    const auto [height, width] = PictureSize(input);
    const at::Tensor& values = samples.tensors[input.name()] =
        input.has_camera()
            ? at::zeros({count, steps, height, width, 3}, at::kByte)
            : at::zeros({count, steps, input.vector().width()}, at::kFloat);
    samples.tensors[PaddingKey(input.name())] =
        at::arange(steps) >= at::tensor(lengths).unsqueeze(1);
    const v1::Feature* own = FindFeature(robot(), input.name());
    for (int64_t i = 0; own && i < count; ++i) {
      for (int64_t step = 0; step < lengths[i]; ++step) {
        const at::Tensor& sensed = histories[i][step].tensors.at(input.name());
        if (input.has_camera()) {
          values[i][step].copy_(sensed);
        } else {
          values[i][step].index_copy_(0, SlotsOf(own->vector()), sensed);
        }
      }
    }
  }
  return ToDevice(model_->Prepare(std::move(samples), seeds), device_);
}

at::Tensor TrainedPolicy::Predict(std::span<const History> histories,
                                  std::span<const uint64_t> seeds) const {
  return model_->Predict(BatchOf(histories, seeds))
      .index_select(2, SlotsOf(action()));
}

TensorMap TrainedPolicy::PredictViews(
    const Observation& present, uint64_t seed,
    const v1::PictureSampling& changes) const {
  History history;
  Remember(present, history);
  seed = DeriveSeed("prediction", {seed});
  const TensorMap predicted =
      dynamic_cast<const PictureModel&>(*model_).PredictPictures(
          BatchOf({&history, 1}, {&seed, 1}), changes);
  TensorMap views;
  for (const auto& [view, camera] : Views()) {
    const at::Tensor seen = predicted.at(camera)[0].contiguous();
    views[view] = at::empty(present.tensors.at(camera).sizes(), at::kByte);
    ResizeInto(ViewOf(seen), views[view]);
  }
  return views;
}

}  // namespace vla

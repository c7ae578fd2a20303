#ifndef VLA_WORKER_SERVE_TRAINED_POLICY_H_
#define VLA_WORKER_SERVE_TRAINED_POLICY_H_

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "proto/sampling.pb.h"
#include "worker/data/image.h"
#include "worker/train/checkpoint.h"

namespace vla {

// What a robot senses at one moment.
struct Observation {
  // By feature:
  //   a vector  [width], float, in the robot's units and order
  //   a camera  [height, width, 3], uint8, RGB, of any size
  TensorMap tensors;
  std::string task = {};
};

// What a policy still looks at of one episode, oldest first.
using History = std::deque<Observation>;

// A checkpoint's model for the robot of one of its data sets, with the
// processing that it was trained with. It predicts actions, or else pictures.
// It runs in fp32. Thread-safe.
class TrainedPolicy {
 public:
  // `dataset` is a name, as for ChooseRobot().
  static absl::StatusOr<TrainedPolicy> Load(const Checkpoint& checkpoint,
                                            at::Device device,
                                            const std::string& dataset);

  const v1::Manifest& manifest() const { return manifest_; }
  const Model& model() const { return *model_; }
  const v1::DatasetProfile& robot() const {
    return manifest_.data().datasets(dataset_);
  }
  at::Device device() const { return device_; }

  // The features that an observation must have.
  const std::vector<v1::Feature>& inputs() const { return inputs_; }
  bool ReadsInstruction() const;
  bool PredictsActions() const { return FindFeature(robot(), kAction); }
  // REQUIRES: PredictsActions().
  const v1::Feature::Vector& action() const;
  // The cameras that the model has names of its own for, by those names.
  std::map<std::string, std::string> Views() const;
  // The height and width that the model sees.
  std::array<int64_t, 2> PictureSize(const v1::Feature& camera) const;

  // Adds the observation, with its pictures resized. Forgets those that are too
  // old, or had another instruction.
  void Remember(Observation observation, History& history) const;

  // A chunk for the last observation of each history: [n, horizon, width], in
  // the robot's units. It is NaN where the model gave none that is valid.
  // Whatever is random about chunk i comes from `seeds[i]`.
  // REQUIRES: Remember() has added to each.
  at::Tensor Predict(std::span<const History> histories,
                     std::span<const uint64_t> seeds) const;

  // By view, [height, width, 3], uint8, each at the size of its present
  // picture. What `changes` gives replaces the job's settings. REQUIRES: the
  // model is a PictureModel.
  TensorMap PredictViews(const Observation& present, uint64_t seed,
                         const v1::PictureSampling& changes) const;

 private:
  TrainedPolicy(v1::Manifest manifest, std::unique_ptr<Model> model,
                at::Device device, int dataset);

  // On the model's device.
  Batch BatchOf(std::span<const History> histories,
                std::span<const uint64_t> seeds) const;

  v1::Manifest manifest_;
  std::unique_ptr<Model> model_;
  at::Device device_;
  int dataset_;
  std::vector<v1::Feature> inputs_;
};

}  // namespace vla

#endif  // VLA_WORKER_SERVE_TRAINED_POLICY_H_

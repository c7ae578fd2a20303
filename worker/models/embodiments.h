#ifndef VLA_WORKER_MODELS_EMBODIMENTS_H_
#define VLA_WORKER_MODELS_EMBODIMENTS_H_

#include <map>
#include <string>

#include "proto/checkpoint.pb.h"
#include "worker/weights/safetensors.h"

namespace vla {

// Translates between each data set's robot and the model: relative actions,
// that robot's statistics, and masks for what it lacks. Training, validation
// and serving all go through here. It works on the CPU. Thread-safe.
class Embodiments {
 public:
  explicit Embodiments(const v1::DataProfile& data);

  // Normalises the vectors among `samples`, zeroes their absent and padded
  // entries, and adds every feature's AbsentKey(). `datasets` is [n], long.
  // Returns what a sample's actions are measured from, [n, 1, width].
  at::Tensor Normalize(const at::Tensor& datasets, TensorMap& samples) const;
  // [n, horizon, width], in each robot's units.
  at::Tensor RestoreActions(const at::Tensor& datasets,
                            const at::Tensor& origins,
                            const at::Tensor& normalized) const;
  // [n, 1, width], less the origins.
  at::Tensor MeanActions(const at::Tensor& datasets) const;

 private:
  // Each is [data sets, 1, width].
  struct Tables {
    at::Tensor center;
    at::Tensor spread;
    at::Tensor divisor;
    at::Tensor limit;
    at::Tensor mean;
  };

  std::map<std::string, Tables> vectors_;
  std::map<std::string, at::Tensor> absent_;
  // [data sets, width]: an element of the model's state, or -1.
  at::Tensor origins_;
};

// [width], long: where a data set's elements are in the model's vector.
at::Tensor SlotsOf(const v1::Feature::Vector& own);

// The position of the robot's data set of that name. With no name, of the only
// one. The error lists the choices.
absl::StatusOr<int> ChooseRobot(const v1::DataProfile& data,
                                const std::string& name);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_EMBODIMENTS_H_

#ifndef VLA_WORKER_TRAIN_PARAMETER_GROUPS_H_
#define VLA_WORKER_TRAIN_PARAMETER_GROUPS_H_

#include <functional>
#include <map>
#include <string>

#include "common/base/status.h"
#include "proto/job.pb.h"
#include "worker/nn/module.h"

namespace vla {

struct Rates {
  auto operator<=>(const Rates&) const = default;

  double lr = 0;
  double weight_decay = 0;
};

// Of the parameters that are trained, by name.
using TrainedRates = std::map<std::string, Rates>;

// See Model::GroupOf().
using DefaultGroup =
    std::function<v1::OptimizerSettings::Group(const nn::Weight&)>;

// Freezes what the settings' groups freeze, so that only the other parameters
// require a gradient. Refuses a group that matches nothing.
absl::StatusOr<TrainedRates> ApplyGroups(
    const nn::Module& model, const v1::OptimizerSettings& settings,
    const DefaultGroup& default_group = nullptr);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_PARAMETER_GROUPS_H_

#include "worker/train/parameter_groups.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace vla {
namespace {

absl::Status NoMatch(const nn::Module& model, int index,
                     const std::string& pattern) {
  std::set<std::string> patterns;
  for (const nn::Weight& weight : model.Weights()) {
    if (!weight.is_parameter) continue;
    const std::vector<std::string> parts = absl::StrSplit(weight.name, '.');
    patterns.insert(parts.size() > 2
                        ? absl::StrCat(parts[0], ".", parts[1], ".*")
                        : weight.name);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "train.optimizer.groups.", index, ".match: ", Quoted(pattern),
      " matches no parameter that an earlier group has not taken. These would "
      "match: ",
      absl::StrJoin(patterns, ", ")));
}

}  // namespace

absl::StatusOr<TrainedRates> ApplyGroups(const nn::Module& model,
                                         const v1::OptimizerSettings& settings,
                                         const DefaultGroup& default_group) {
  TrainedRates trained;
  const auto& groups = settings.groups();
  std::vector<bool> matched(groups.size());
  for (const nn::Weight& weight : model.Weights()) {
    if (!weight.is_parameter) continue;
    const auto found = std::ranges::find_if(groups, [&](const auto& group) {
      return fnmatch(group.match().c_str(), weight.name.c_str(), 0) == 0;
    });
    v1::OptimizerSettings::Group group;
    if (default_group) group = default_group(weight);
    if (found != groups.end()) {
      const bool frozen = group.frozen() || found->frozen();
      group.MergeFrom(*found);
      group.set_frozen(frozen);
      matched[found - groups.begin()] = true;
    }
    weight.tensor.set_requires_grad(!group.frozen());
    if (group.frozen()) continue;

    trained[weight.name] = {group.has_lr() ? group.lr() : settings.lr(),
                            group.has_weight_decay() ? group.weight_decay()
                                                     : settings.weight_decay()};
  }
  for (int i = 0; i < groups.size(); ++i) {
    if (!matched[i]) return NoMatch(model, i, groups[i].match());
  }
  if (trained.empty()) {
    return absl::InvalidArgumentError(
        "train.optimizer.groups freezes every parameter; leave some to train");
  }
  return trained;
}

}  // namespace vla

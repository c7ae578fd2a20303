// ACT's halves of Family::OwnPretrained() and Family::RulesFor().
#ifndef VLA_WORKER_MODELS_ACT_LOADING_H_
#define VLA_WORKER_MODELS_ACT_LOADING_H_

#include <map>
#include <string>

#include "worker/models/model.h"

namespace vla::act {

std::map<std::string, v1::Pretrained> BackboneSource(
    const v1::ActSettings& settings);

absl::StatusOr<LoadRules> RulesFor(const v1::ActSettings& settings,
                                   const PretrainedFile& file);

}  // namespace vla::act

#endif  // VLA_WORKER_MODELS_ACT_LOADING_H_

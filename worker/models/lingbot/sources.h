// What LingBot-VLA starts from: itself, Qwen2.5-VL, DINOv3, or nothing.
#ifndef VLA_WORKER_MODELS_LINGBOT_SOURCES_H_
#define VLA_WORKER_MODELS_LINGBOT_SOURCES_H_

#include <map>
#include <string>

#include "worker/models/model.h"

namespace vla::lingbot {

// As Family::Begin(), OwnPretrained() and RulesFor().
absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    v1::DataProfile& data);
std::map<std::string, v1::Pretrained> ExpertVisionSource(const v1::Job& job);
absl::StatusOr<LoadRules> RulesForSource(const v1::Job& job,
                                         const PretrainedFile& file);

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_SOURCES_H_

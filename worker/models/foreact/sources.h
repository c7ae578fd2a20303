#ifndef VLA_WORKER_MODELS_FOREACT_SOURCES_H_
#define VLA_WORKER_MODELS_FOREACT_SOURCES_H_

#include <map>
#include <string>

#include "worker/models/model.h"

namespace vla::foreact {

// What ForeAct starts from: itself, an autoencoder's job, the folders of Gemma
// and Sana, or nothing. As Family::Begin(), OwnPretrained() and RulesFor().
absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    const v1::DataProfile& data);
std::map<std::string, v1::Pretrained> PartSources(const v1::Job& job);
LoadRules RulesForSource(const v1::Job& job, const PretrainedFile& file);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_SOURCES_H_

#ifndef VLA_WORKER_MODELS_PI0_SOURCES_H_
#define VLA_WORKER_MODELS_PI0_SOURCES_H_

#include "worker/models/model.h"

namespace vla::pi0 {

// As Family::Begin() and Family::RulesFor().
absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    const v1::DataProfile& data);
absl::StatusOr<LoadRules> RulesForSource(const v1::Job& job,
                                         const PretrainedFile& file);

}  // namespace vla::pi0

#endif  // VLA_WORKER_MODELS_PI0_SOURCES_H_

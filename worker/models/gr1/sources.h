// What a new run of GR-1 starts from.
#ifndef VLA_WORKER_MODELS_GR1_SOURCES_H_
#define VLA_WORKER_MODELS_GR1_SOURCES_H_

#include <map>
#include <string>

#include "worker/models/gr1/config.h"

namespace vla::gr1 {

// Whether a file of the job's gives the encoder that is kClip, kMae or kDino.
bool LoadsEncoder(const v1::Job& job, const char* encoder);

// The halves of Family that have these jobs.
absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    const v1::DataProfile& data);
std::map<std::string, v1::Pretrained> EncoderSources(const Settings& settings);
absl::StatusOr<LoadRules> RulesForSource(const Settings& settings,
                                         const PretrainedFile& file);

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_SOURCES_H_

#ifndef VLA_WORKER_MODELS_FOREACT_PART_CONFIGS_H_
#define VLA_WORKER_MODELS_FOREACT_PART_CONFIGS_H_

#include "worker/models/foreact/config.h"
#include "worker/models/hf_config.h"

namespace vla::foreact {

// The configurations that transformers and diffusers keep beside each part.
// REQUIRES: complete settings.
hf::Json TextEncoderJson(const Settings& settings);
hf::Json AutoencoderJson(const Settings& settings);
hf::Json TransformerJson(const Settings& settings);
hf::Json SchedulerJson(const Settings& settings);

// Each sets what the file has, and refuses a variant of the part that we lack.
// Errors name the key.
absl::Status ReadTextEncoder(const hf::Json& json, Settings& settings);
absl::Status ReadAutoencoder(const hf::Json& json, Settings& settings);
absl::Status ReadTransformer(const hf::Json& json, Settings& settings);
absl::Status ReadScheduler(const hf::Json& json, Settings& settings);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_PART_CONFIGS_H_

#ifndef VLA_WORKER_MODELS_LM_CONFIG_H_
#define VLA_WORKER_MODELS_LM_CONFIG_H_

#include "proto/models/lm.pb.h"
#include "worker/models/hf_config.h"
#include "worker/nn/decoder.h"

namespace vla::lm {

using Settings = v1::LanguageModelSettings;
using Sizes = Settings::Decoder;

inline constexpr char kEmbeddingModule[] = "model.embed_tokens";
inline constexpr char kHeadModule[] = "lm_head";

// Of a config.json, with transformers' defaults for the keys that it lacks.
absl::StatusOr<Sizes> ReadSizes(const hf::Json& config);
// Sets all but `vocab_size` and `rope_scaling`, and checks that they go
// together.
absl::StatusOr<Sizes> CompleteSizes(const Sizes& job, const Sizes& source);

// These two REQUIRE complete sizes, with `vocab_size`.
hf::Json ConfigJson(const Sizes& sizes);
nn::DecoderShape ShapeOf(const Sizes& sizes);

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_CONFIG_H_

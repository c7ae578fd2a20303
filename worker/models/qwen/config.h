// The config.json of Qwen2.5-VL, and the sizes that a job puts in its place.
#ifndef VLA_WORKER_MODELS_QWEN_CONFIG_H_
#define VLA_WORKER_MODELS_QWEN_CONFIG_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/status.h"
#include "proto/models/qwen.pb.h"
#include "worker/models/hf_config.h"
#include "worker/nn/decoder.h"
#include "worker/nn/qwen_vision.h"

namespace vla::qwen {

using hf::Json;

// transformers 4.49 has the decoder's keys at the top, and later releases in
// `text_config`. This gives the first form of either.
Json Flatten(Json config);

// These take a flat configuration, and set only what it has.
absl::StatusOr<v1::QwenDecoder> ReadDecoder(const Json& config);
absl::StatusOr<v1::QwenVision> ReadVision(const Json& config);

// Every key, from the job, or else the source, or else Qwen2.5-VL-3B. Refuses
// sizes that do not fit one another.
absl::StatusOr<v1::QwenDecoder> Complete(const v1::QwenDecoder& job,
                                         const v1::QwenDecoder& source);
absl::StatusOr<v1::QwenVision> Complete(const v1::QwenVision& job,
                                        const v1::QwenVision& source);

// All that follow REQUIRE complete sizes.
// In the flat form, which every release of transformers reads.
Json ConfigJson(const v1::QwenDecoder& decoder, const v1::QwenVision& vision);
// A preprocessor_config.json, with bounds on a picture's area.
Json PreprocessorJson(const v1::QwenVision& vision, int min_pixels,
                      int max_pixels);
nn::DecoderShape DecoderShapeOf(const v1::QwenDecoder& decoder,
                                int64_t vocabulary);
nn::QwenVision::Shape VisionShapeOf(const v1::QwenVision& vision,
                                    const v1::QwenDecoder& decoder);

}  // namespace vla::qwen

#endif  // VLA_WORKER_MODELS_QWEN_CONFIG_H_

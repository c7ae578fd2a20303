#ifndef VLA_WORKER_MODELS_FOREACT_BATCHER_H_
#define VLA_WORKER_MODELS_FOREACT_BATCHER_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "worker/models/foreact/config.h"
#include "worker/models/foreact/prompt.h"

namespace vla::foreact {

// A batch's keys, for n samples. These three are for each view, by ViewKey().
// [n, frames, height, width, 3], uint8: the source, and then any target.
inline constexpr char kFrames[] = "frames";
// [n, draws, rows, columns, channels], standard normal.
inline constexpr char kNoise[] = "noise";
// The same with frames for draws, if the autoencoder learns.
inline constexpr char kLatentNoise[] = "latent_noise";
// [n, views], bool: the views that a sample has, and whose sources it keeps.
inline constexpr char kPresent[] = "present";
inline constexpr char kKept[] = "kept";
// [n, draws]: noise levels.
inline constexpr char kLevels[] = "levels";
// The different prompts, [prompts, length], padded on the right: their ids, and
// which are no padding. For a prediction, the first has no sentence.
inline constexpr char kIds[] = "ids";
inline constexpr char kWords[] = "words";
// [n], long: each sample's prompt, and 1 if its sentence was cut.
inline constexpr char kPrompts[] = "prompts";
inline constexpr char kTruncated[] = "truncated";
// Training may add the outputs of frozen encoders: for each view, [n, frames,
// rows, columns, channels], and [prompts, length, text width].
inline constexpr char kLatents[] = "latents";
inline constexpr char kTextFeatures[] = "text_features";

std::string ViewKey(const char* key, int view);

// Outside training these are the draws, and nothing is dropped.
inline constexpr std::array kFixedLevels = {0.1, 0.3, 0.5, 0.7, 0.9};

// As Model::Arrange(), for the autoencoder alone and for the whole model.
// REQUIRES: complete settings.
Batch MakePictureBatch(const Settings& settings, const Samples& samples,
                       std::span<const uint64_t> seeds);
Batch MakeFlowBatch(const Settings& settings, const PromptWriter& writer,
                    const Samples& samples, std::span<const uint64_t> seeds,
                    bool training);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_BATCHER_H_

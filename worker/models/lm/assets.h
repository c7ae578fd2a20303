#ifndef VLA_WORKER_MODELS_LM_ASSETS_H_
#define VLA_WORKER_MODELS_LM_ASSETS_H_

#include "worker/models/lm/chat.h"
#include "worker/models/model.h"

namespace vla::lm {

// For a new run: config.json, the tokenizer's two files, and chat.json with the
// layout and the system text.
absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& source);

// The job's settings, with the sizes that its run began with.
absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const Assets& assets);
absl::StatusOr<Chat> ChatFromAssets(const Assets& assets);

// What transformers needs beside the assets and the weights.
absl::Status WriteTransformersFiles(const Settings& settings, const Chat& chat,
                                    const fs::path& folder);

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_ASSETS_H_

// What a job, its data and its source together make of LingBot-VLA.
#ifndef VLA_WORKER_MODELS_LINGBOT_CONFIG_H_
#define VLA_WORKER_MODELS_LINGBOT_CONFIG_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "worker/models/model.h"
#include "worker/models/qwen/config.h"
#include "worker/text/tokenizer.h"

namespace vla::lingbot {

using Settings = v1::LingBotSettings;

// Among a model's assets, beside its tokenizer.
inline constexpr char kSettingsFile[] = "lingbot.json";

// The starts of tensor names.
inline constexpr char kTowers[] = "model.qwenvl_with_expert.";
inline constexpr char kVlm[] = "model.qwenvl_with_expert.qwenvl.";
inline constexpr char kExpert[] = "model.qwenvl_with_expert.qwen_expert.";
inline constexpr char kExpertVision[] =
    "model.qwenvl_with_expert.expert_visual";
inline constexpr char kDepthHead[] = "model.depth_align_head.";
inline constexpr char kDepthQueries[] = "model.depth_align_embs";

inline constexpr double kRotaryBase = 10000;

// The column with the teacher's features of a camera's pictures.
std::string TeacherColumn(std::string_view camera);
bool HasDepthLoss(const Settings& settings);
// Of the VLM, along one side of a picture. REQUIRES: complete settings.
int64_t TokensAcross(const Settings& settings);

// The keys that a model inherits. Errors name the key.
// From a kSettingsFile.
absl::StatusOr<Settings> ReadSettings(std::string_view text);
// From the config.json of Qwen2.5-VL, which gives `decoder` and `vision`, or
// from upstream's, which has no sizes.
absl::StatusOr<Settings> ReadConfig(std::string_view text);

// Fills in every key: from the job, or else from `source`, or else with its
// default. `cameras` then has all that the model reads. `vocab_size` has no
// default here.
absl::StatusOr<Settings> Complete(const v1::Job& job,
                                  const v1::DataProfile& data,
                                  const Settings& source);
absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const v1::DataProfile& data,
                                            const Assets& assets);

// What they named is among the assets, which may be published.
void ForgetPaths(Settings& settings);

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_CONFIG_H_

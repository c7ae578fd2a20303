#ifndef VLA_WORKER_MODELS_PI0_CONFIG_H_
#define VLA_WORKER_MODELS_PI0_CONFIG_H_

#include <string>

#include "worker/models/hf_config.h"
#include "worker/models/model.h"

namespace vla::pi0 {

using Settings = v1::Pi0Settings;

// Among a model's assets, beside its tokenizer: the keys that it hands down.
inline constexpr char kSettingsFile[] = "pi0.json";
// The tokenizer that LeRobot's checkpoints name, and do not hold.
inline constexpr char kReleasedTokenizer[] = "google/paligemma-3b-pt-224";

// The starts of tensor names.
inline constexpr char kPaliGemma[] = "model.paligemma_with_expert.paligemma.";
inline constexpr char kVision[] =
    "model.paligemma_with_expert.paligemma.model.vision_tower.";
inline constexpr char kProjector[] =
    "model.paligemma_with_expert.paligemma.model.multi_modal_projector.";
inline constexpr char kGemma[] =
    "model.paligemma_with_expert.paligemma.model.language_model.";
inline constexpr char kExpert[] = "model.paligemma_with_expert.gemma_expert.";

// pi0.5 writes the state into its prompt, and the time reaches its expert
// through the norms.
inline bool IsPi05(const v1::Job& job) { return job.model().has_pi05(); }
// LeRobot's type of the policy, which is also its key under `model`.
inline std::string TypeOf(const v1::Job& job) {
  return IsPi05(job) ? "pi05" : "pi0";
}
inline const Settings& GivenIn(const v1::Job& job) {
  return IsPi05(job) ? job.model().pi05() : job.model().pi0();
}

// The sizes of PaliGemma 3B and its expert.
Settings ReleasedSizes();
// LeRobot's name for an expert's sizes, or empty if it has none.
std::string VariantOf(const Settings::Expert& expert);

// What the job's model inherits from a kSettingsFile, or from the config.json
// of PaliGemma or of a LeRobot policy. Errors name the key.
absl::StatusOr<Settings> ReadSettings(const hf::Json& json);
absl::StatusOr<Settings> ReadConfig(const v1::Job& job, const hf::Json& json);
// The text of a kSettingsFile.
std::string SettingsFile(const Settings& settings);

// Fills in every key: from the job, or else from `source`, or else with its
// default. `cameras` then has all that the model reads. `decoder.vocab_size`
// has no default here, and for pi0.5 `max_state_dim` stays unset.
absl::StatusOr<Settings> Complete(const v1::Job& job,
                                  const v1::DataProfile& data,
                                  const Settings& source);
absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const v1::DataProfile& data,
                                            const Assets& assets);

}  // namespace vla::pi0

#endif  // VLA_WORKER_MODELS_PI0_CONFIG_H_

#ifndef VLA_WORKER_MODELS_FOREACT_CONFIG_H_
#define VLA_WORKER_MODELS_FOREACT_CONFIG_H_

#include <string>
#include <string_view>
#include <vector>

#include "worker/models/model.h"
#include "worker/nn/decoder.h"

namespace vla::foreact {

using Settings = v1::ForeActSettings;

// Among a model's assets, beside its tokenizer: the complete settings.
inline constexpr char kSettingsFile[] = "foreact.json";

// The modules that tensor names start with.
inline constexpr char kTextEncoder[] = "mllm_backbone";
inline constexpr char kAutoencoder[] = "vae";
inline constexpr char kTransformer[] = "transformer";
inline constexpr char kViewEmbedding[] = "view_embedding";

// What a job leaves out, and no source gives: the released model's.
Settings ReleasedSettings();

// Puts what `top` has in place of what `base` has, lists too.
void Overlay(const Settings& top, Settings& base);

// The job's views, each with the key of one of the `offered` cameras.
absl::StatusOr<std::vector<Settings::View>> ChooseViews(
    const Settings& given, const v1::DataProfile& offered);

// Fills in every key: from the job, or else from `inherited`, or else from
// ReleasedSettings(). The views are the cameras of `data`.
absl::StatusOr<Settings> Complete(const v1::Job& job,
                                  const v1::DataProfile& data,
                                  const Settings& inherited);
absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const v1::DataProfile& data,
                                            const Assets& assets);

// What they named is in the weights and assets, which may be published.
void ForgetPaths(Settings& settings);

// Whether `name` is that dotted module, or lies within it.
bool IsWithin(std::string_view name, std::string_view module);
bool IsFrozen(const Settings& settings, std::string_view parameter);
// Whether the autoencoder learns to reproduce its pictures.
bool Reconstructs(const Settings& settings);
// Refuses a name in the two lists of modules that the model lacks.
absl::Status CheckModuleNames(const Settings& settings,
                              const nn::Module& model);

// REQUIRES: complete settings.
nn::DecoderShape TextEncoderShape(const Settings& settings);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_CONFIG_H_

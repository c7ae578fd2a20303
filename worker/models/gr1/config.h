// What a job and its data together make of GR-1.
#ifndef VLA_WORKER_MODELS_GR1_CONFIG_H_
#define VLA_WORKER_MODELS_GR1_CONFIG_H_

#include <cstdint>
#include <string_view>

#include "worker/models/model.h"

namespace vla::gr1 {

using Settings = v1::Gr1Settings;

// Among a model's assets, beside its tokenizer.
inline constexpr char kSettingsFile[] = "gr1.json";
inline constexpr char kStartOfText[] = "<|startoftext|>";
inline constexpr char kEndOfText[] = "<|endoftext|>";

// The encoders' tensors are under these names.
inline constexpr char kClip[] = "model_clip";
inline constexpr char kMae[] = "model_mae";
inline constexpr char kDino[] = "dino.vision_backbone";

// Where a step's tokens are among its positions. They are always upstream's,
// with room for two cameras, so that its table of positions fits any robot.
class Layout {
 public:
  explicit Layout(const Settings& settings)
      : latents_(settings.resampler_num_latents()),
        per_camera_((settings.has_dino() ? 2 : 1) * (latents_ + 1)),
        chunk_(settings.chunk_size()) {}

  static constexpr int64_t kInstructionPlace = 0;
  static constexpr int64_t kStatePlace = 1;
  int64_t camera(int64_t number) const { return 2 + number * per_camera_; }
  int64_t action_queries() const { return camera(2); }
  int64_t frame_queries(int64_t camera) const {
    return action_queries() + chunk_ + camera * queries_per_frame();
  }
  int64_t queries_per_frame() const { return latents_ + 1; }
  int64_t size() const { return frame_queries(2); }

 private:
  int64_t latents_;
  int64_t per_camera_;
  int64_t chunk_;
};

// The relations between keys that the schema cannot state.
absl::Status CheckSizes(const Settings& settings);

// The job's, with what its data decides: `cameras`, and both binary grippers.
absl::StatusOr<Settings> SettleForData(const v1::Job& job,
                                       const v1::DataProfile& data);
// From a kSettingsFile.
absl::StatusOr<Settings> ReadSettings(std::string_view text);
absl::StatusOr<Settings> SettingsFromAssets(const Assets& assets);

inline bool PredictsFrames(const Settings& settings) {
  return settings.frame_loss_ratio() > 0 && !settings.cameras().empty();
}

// What they named is among the assets or the weights, which may be published.
void ForgetPaths(Settings& settings);

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_CONFIG_H_

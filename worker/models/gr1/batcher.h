#ifndef VLA_WORKER_MODELS_GR1_BATCHER_H_
#define VLA_WORKER_MODELS_GR1_BATCHER_H_

#include <cstdint>
#include <string>

#include "worker/models/gr1/config.h"
#include "worker/text/tokenizer.h"

namespace vla::gr1 {

// A batch has these, for n samples of T steps, and chunks of K actions.
// [n, tokens] and [n], long: the instructions, and where they end.
inline constexpr char kIds[] = "ids";
inline constexpr char kEnds[] = "ends";
// [n, T], bool: the steps that are no padding. They come first.
inline constexpr char kValid[] = "valid";
// [n, T, width] without any binary gripper, and that one-hot as [n, T, 2].
inline constexpr char kArmState[] = "arm_state";
inline constexpr char kGripperState[] = "gripper_state";
// [n, 2]: the actions that stand for the gripper's 0 and 1.
inline constexpr char kLevels[] = "levels";
// For the losses, [n, T, K, width]: the actions, with a binary gripper as 0 or
// 1, and which of them count.
inline constexpr char kTargets[] = "targets";
inline constexpr char kKnown[] = "known";

// And for each camera, under CameraKey():
// [pictures, height, width, 3], uint8, and their places among the n * T steps.
inline constexpr char kPictures[] = "pictures";
inline constexpr char kPictureSlots[] = "picture_slots";
// [n, T], bool: the steps that have one.
inline constexpr char kSeen[] = "seen";
// For the losses, [pairs], long: a place among the n * (T - skip_frame) steps,
// and the picture that is to be predicted there.
inline constexpr char kPairSlots[] = "pair_slots";
inline constexpr char kPairPictures[] = "pair_pictures";

// Training may add the outputs of frozen encoders: CLIP's, [n, width], and
// MAE's for one camera's pictures after the other's, [pictures, tokens, width].
inline constexpr char kTextFeatures[] = "text_features";
inline constexpr char kPictureFeatures[] = "picture_features";

inline std::string CameraKey(const char* key, int64_t camera) {
  return absl::StrCat(key, "/", camera);
}

// Thread-safe.
class Batcher {
 public:
  // REQUIRES: the tokenizer has kStartOfText and kEndOfText.
  Batcher(const Settings& settings, Tokenizer tokenizer,
          const v1::DataProfile& data);

  // As Model::Arrange().
  Batch Make(const Samples& samples) const;

 private:
  at::Tensor ValidSteps(const Samples& samples) const;
  void AddInstructions(const Samples& samples, Batch& batch) const;
  void AddState(const Samples& samples, Batch& batch) const;
  void AddCamera(const Samples& samples, int camera, Batch& batch) const;
  void AddTargets(const Samples& samples, Batch& batch) const;

  const Settings& settings_;
  Tokenizer tokenizer_;
  // By data set, from GripperLevels().
  at::Tensor state_levels_;
  at::Tensor action_levels_;
};

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_BATCHER_H_

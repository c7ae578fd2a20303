#ifndef VLA_WORKER_MODELS_TWO_TOWERS_BATCH_H_
#define VLA_WORKER_MODELS_TWO_TOWERS_BATCH_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "worker/models/flow_matching.h"
#include "worker/models/model.h"

namespace vla::two_towers {

// A batch's keys, for n samples and c cameras. A slot is an index into n * c.
// [n, c], bool: the cameras that a sample has.
inline constexpr char kSeen[] = "seen";
// Their pictures, as the family fits them, and [pictures], the slots.
inline constexpr char kPictures[] = "pictures";
inline constexpr char kPictureSlots[] = "picture_slots";
// In place of kPictures, for a family that fits them on the device: one
// camera's [n, height, width, 3], in uint8.
std::string UnfittedKey(int64_t camera);
// [n, length], padded on the right: the ids, and which are no padding.
inline constexpr char kIds[] = "ids";
inline constexpr char kWords[] = "words";
// [n], long: 1 if the instruction was cut.
inline constexpr char kTruncated[] = "truncated";
// As in FlowDraws. A prediction has one draw. Here and under kState and kAction
// the vectors are padded to the model's widths.
inline constexpr char kNoise[] = "noise";
inline constexpr char kTimes[] = "times";
// For the losses, like kAction: the entries that count.
inline constexpr char kKnown[] = "known";

// What a family chooses of its batches.
struct BatchRecipe {
  std::vector<std::string> cameras;
  // Takes one camera's pictures, [n, height, width, 3] in uint8. Its results
  // have one shape for all cameras. Null leaves them under UnfittedKey().
  std::function<at::Tensor(const at::Tensor&)> fit_pictures;
  // The ids of sample i, whose instruction is `task`. The end is cut.
  absl::FunctionRef<std::vector<int64_t>(int64_t i, const std::string& task)>
      prompt;
  int64_t max_prompt_length;
  absl::FunctionRef<double(RandomStream&)> draw_time;
  int64_t draws;
  int64_t horizon;
  // With 0, there is no kState.
  int64_t state_width;
  int64_t action_width;
  // Steps past an episode's end, which hold its last action, do not count.
  bool mask_padding = true;
};

// As Model::Arrange().
Batch MakeBatch(const BatchRecipe& recipe, const Samples& samples,
                std::span<const uint64_t> seeds);

// [pictures, tokens, width] to [n, c * tokens, width] in fp32, with zeros for
// the absent cameras.
at::Tensor PlacePictures(const Batch& batch, const at::Tensor& tokens);
// [n, c * tokens]: kSeen, for each of a camera's tokens.
at::Tensor SeenTokens(const Batch& batch, int64_t tokens);

// All of the data's cameras: `listed`, then those of `usual` that it has, and
// then the rest. Refuses a listed one that it lacks.
absl::StatusOr<std::vector<std::string>> OrderCameras(
    const v1::DataProfile& data, std::vector<std::string> listed,
    const std::vector<std::string>& usual);

}  // namespace vla::two_towers

#endif  // VLA_WORKER_MODELS_TWO_TOWERS_BATCH_H_

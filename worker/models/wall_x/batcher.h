// Samples as the input of Wall-X.
#ifndef VLA_WORKER_MODELS_WALL_X_BATCHER_H_
#define VLA_WORKER_MODELS_WALL_X_BATCHER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "worker/models/wall_x/vocabulary.h"

namespace vla::wall_x {

// A batch has the keys of qwen::Collate() for all n samples. The flow's action
// tokens are not among those tokens. These keys are for the r samples that are
// a robot's, at the widths of the Config's layouts.
// [r], long: which of the n they are.
inline constexpr char kRobots[] = "robots";
// [r, 2 * state width]: the state, and its mask. And [r], its token's slot.
inline constexpr char kMaskedState[] = "masked_state";
inline constexpr char kStateSlots[] = "state_slots";
// [r, width], bool: the elements of an action that the robot has.
inline constexpr char kActionMask[] = "action_mask";
// In flow mode, [r, draws, horizon, width]. A prediction has one draw.
inline constexpr char kNoise[] = "noise";
// For the flow loss: [r, draws]; and [r, horizon, width], like kAction.
inline constexpr char kTimes[] = "times";
inline constexpr char kKnown[] = "known";
// For the losses in FAST mode, [n], long: 1 if its tokens could not reach a
// coefficient.
inline constexpr char kClamped[] = "clamped";

// The elements of [horizon, width] that `mask` has.
ActionRows PresentRows(const at::Tensor& chunk, const at::Tensor& mask);

// Thread-safe.
class Batcher {
 public:
  // The references outlive it.
  Batcher(const Config& config, const Vocabulary& vocabulary,
          const v1::DataProfile& data);

  // That `max_length` has room for a prompt. `image_size` is the job's.
  absl::Status CheckRoom(std::span<const int> image_size) const;

  // As Model::Arrange().
  Batch Arrange(const Samples& samples, std::span<const uint64_t> seeds) const;

 private:
  struct Observation {
    // For each camera, or undefined.
    std::vector<at::Tensor> pictures;
    std::string task;
    // Where the state is text.
    std::string state;
  };

  bool HasStateToken() const;
  std::string StateText(const at::Tensor& masked_state) const;
  // `state_index` becomes that of the state's token.
  qwen::Sequence Prompt(const Observation& observation,
                        int64_t& state_index) const;
  // Returns whether a coefficient was clamped.
  bool AppendFastTokens(const ActionRows& chunk,
                        qwen::Sequence& sequence) const;
  Batch RobotVectors(const Samples& samples, const at::Tensor& robots) const;
  void DrawNoise(std::span<const uint64_t> seeds, Batch& batch) const;

  const Config& config_;
  const Vocabulary& vocabulary_;
  const qwen::Chat& chat_;
  const v1::DataProfile& data_;
  // The system's turn, and the start of the user's.
  qwen::Sequence opening_;
  std::vector<int64_t> assistant_role_;
};

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_BATCHER_H_

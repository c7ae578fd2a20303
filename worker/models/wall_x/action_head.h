#ifndef VLA_WORKER_MODELS_WALL_X_ACTION_HEAD_H_
#define VLA_WORKER_MODELS_WALL_X_ACTION_HEAD_H_

#include <cstdint>

#include "worker/models/wall_x/config.h"
#include "worker/nn/layers.h"

namespace vla::wall_x {

// Upstream's action_preprocessor: states and noisy actions into the decoder,
// and velocities out of it. It computes in fp32, under autocast too.
class ActionHead : public nn::Module {
 public:
  explicit ActionHead(const Config& config);

  // Not if there is no state, or it is text.
  bool embeds_states() const { return state_ != nullptr; }
  // [n, 2 * state width] to [n, decoder's width].
  at::Tensor EmbedStates(const at::Tensor& masked_states) const;

  // `actions` is [n, draws, horizon, width], `mask` [n, width] and `times`
  // [n, draws]. Returns [n, draws, horizon, decoder's width].
  at::Tensor EmbedActions(const at::Tensor& actions, const at::Tensor& mask,
                          const at::Tensor& times) const;
  at::Tensor Velocities(const at::Tensor& outputs) const;

 private:
  int64_t decoder_width_;
  int64_t width_;
  nn::Linear* state_ = nullptr;
  nn::Linear* action_;
  nn::Linear* with_time_;
  nn::Linear* token_;
  nn::Linear* velocity_;
};

}  // namespace vla::wall_x

#endif  // VLA_WORKER_MODELS_WALL_X_ACTION_HEAD_H_

// What the families that denoise a chunk of actions have in common.
#ifndef VLA_WORKER_MODELS_FLOW_MATCHING_H_
#define VLA_WORKER_MODELS_FLOW_MATCHING_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "common/base/random.h"
#include "worker/nn/layers.h"
#include "worker/weights/safetensors.h"

namespace vla {

// With zeros at the end of its last dimension.
at::Tensor Widen(const at::Tensor& x, int64_t width);

// The normalised actions, with the last real step in place of padded ones.
at::Tensor HeldActions(const TensorMap& normalized);

struct FlowDraws {
  // [n, draws].
  at::Tensor times;
  // [n, draws, horizon, width], standard normal.
  at::Tensor noise;
};
// Each sample's depend on its seed alone.
FlowDraws DrawFlows(std::span<const uint64_t> seeds, int64_t draws,
                    int64_t horizon, int64_t width,
                    absl::FunctionRef<double(RandomStream&)> draw_time);

// The rest follows pi0, whose path is x = t * noise + (1 - t) * actions, so
// that its velocity is noise - actions.

// States, noisy actions and times into an action expert, and velocities out of
// it, under pi0's names. It computes in fp32, under autocast too.
class FlowHead : public nn::Module {
 public:
  struct Shape {
    // With 0, it takes no states.
    int64_t state_width;
    int64_t action_width;
    // The expert's. REQUIRES: it is even.
    int64_t width;
    // The time has an MLP of its own, and is not mixed into the actions.
    bool separate_time;
    // Of fresh matrices.
    double deviation;
    // In which times are stepped and encoded. The shortest period is so short
    // that the rounding shows.
    at::ScalarType time_type = at::kFloat;
  };
  struct Embedded {
    // [n, horizon, width].
    at::Tensor actions;
    // [n, width], for the expert's norms.
    at::Tensor condition;
  };

  explicit FlowHead(const Shape& shape);

  at::Tensor EmbedStates(const at::Tensor& states) const;
  // `actions` is [n, horizon, action width], and `times` [n].
  Embedded Embed(const at::Tensor& actions, const at::Tensor& times) const;
  at::Tensor Velocities(const at::Tensor& outputs) const;

  // From `noise` at time 1 to time 0, by Euler's method. `velocity` takes x,
  // and the times as [n].
  at::Tensor Denoise(
      const at::Tensor& noise, int steps,
      absl::FunctionRef<at::Tensor(const at::Tensor&, const at::Tensor&)>
          velocity) const;

 private:
  Shape shape_;
  nn::Linear* state_ = nullptr;
  nn::Linear* action_;
  nn::Linear* mlp_input_;
  nn::Linear* mlp_output_;
  nn::Linear* velocity_;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_FLOW_MATCHING_H_

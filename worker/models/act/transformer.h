#ifndef VLA_WORKER_MODELS_ACT_TRANSFORMER_H_
#define VLA_WORKER_MODELS_ACT_TRANSFORMER_H_

#include <cstdint>
#include <vector>

#include "proto/models/act.pb.h"
#include "worker/nn/layers.h"

namespace vla::act {

struct Sequence {
  // [n, length, width].
  at::Tensor tokens;
  // [length, width]. As in DETR, every layer adds them to its queries and keys,
  // and none to its values.
  at::Tensor positions;
  // [n, length], or undefined if all are.
  at::Tensor visible = {};
};

// Any of ACT's three stacks of layers.
class Transformer : public nn::Module {
 public:
  enum class Role : uint8_t { kStyleEncoder, kEncoder, kDecoder };

  Transformer(const v1::ActSettings& settings, Role role, int layers);

  // The decoder, and only it, attends to a `memory`.
  at::Tensor Forward(Sequence sequence, const Sequence& memory = {}) const;

 private:
  class Layer;

  std::vector<Layer*> layers_;
  nn::LayerNorm* final_norm_ = nullptr;
};

}  // namespace vla::act

#endif  // VLA_WORKER_MODELS_ACT_TRANSFORMER_H_

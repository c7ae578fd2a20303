#ifndef VLA_WORKER_NN_DINO_H_
#define VLA_WORKER_NN_DINO_H_

#include <cstdint>
#include <vector>

#include "worker/nn/layers.h"

namespace vla::nn {

// DINOv3's vision transformer, with the tensor names of Meta's own code. Its
// rotary positions are never rescaled at random, as they were in pretraining.
class Dino : public Module {
 public:
  struct Shape {
    int64_t depth;
    int64_t width;
    int64_t mlp_width;
    // REQUIRES: 4 divides a head's size.
    int64_t heads;
    int64_t patch;
    int64_t storage_tokens;
    // Of fresh matrices.
    double deviation;
  };
  explicit Dino(const Shape& shape);

  // Normalised pictures, [n, 3, height, width], to their class tokens,
  // [n, width]. Pixels beyond the last whole patch are not seen.
  at::Tensor Forward(const at::Tensor& pictures) const;

 private:
  class Layer;

  // [tokens, half a head].
  at::Tensor Angles(int64_t rows, int64_t columns) const;

  Shape shape_;
  at::Tensor class_token_;
  at::Tensor storage_tokens_;
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  at::Tensor periods_;
  std::vector<Layer*> layers_;
  LayerNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_DINO_H_

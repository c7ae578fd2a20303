#ifndef VLA_WORKER_NN_VIT_H_
#define VLA_WORKER_NN_VIT_H_

#include <cstdint>

#include "worker/nn/transformer_layer.h"

namespace vla::nn {

// A vision transformer with a class token and a table of positions: MAE's
// encoder under its own tensor names, or DINOv2 under those of transformers.
class Vit : public Module {
 public:
  struct Shape {
    bool dinov2 = false;
    int64_t depth;
    // REQUIRES: 4 divides it.
    int64_t width;
    int64_t heads;
    int64_t patch;
    // The side of the pictures that the table is for. For others it is resized.
    int64_t image_size;
    // As in TransformerLayer::Shape.
    int64_t condition_width = 0;
  };
  explicit Vit(const Shape& shape);

  // Normalised square pictures, [n, 3, side, side], to the class token and then
  // the patches by row, [n, tokens, width].
  at::Tensor Forward(const at::Tensor& pictures,
                     const at::Tensor& condition = {}) const;

 private:
  at::Tensor Positions(int64_t side) const;

  Shape shape_;
  at::Tensor class_token_;
  at::Tensor positions_;
  at::Tensor patch_weight_;
  at::Tensor patch_bias_;
  TransformerLayers* layers_;
  LayerNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_VIT_H_

#ifndef VLA_WORKER_NN_QWEN_VISION_H_
#define VLA_WORKER_NN_QWEN_VISION_H_

#include <cstdint>
#include <span>
#include <vector>

#include "worker/nn/layers.h"

namespace vla::nn {

// Qwen2.5-VL's vision tower, for still pictures, under transformers' names.
class QwenVision : public Module {
 public:
  struct Shape {
    // In pixels.
    int64_t token_side() const { return patch * merge; }

    int64_t depth;
    int64_t width;
    int64_t mlp_width;
    int64_t heads;
    int64_t patch;
    int64_t merge;
    // The patch embedding is for this many frames, all the same picture here.
    int64_t frames;
    // In tokens a side.
    int64_t window;
    // The blocks that see a whole picture, and not one window.
    std::vector<int64_t> whole_blocks;
    int64_t output_width;
    // Of fresh matrices.
    double deviation;
  };
  explicit QwenVision(const Shape& shape);

  // Each stack is uint8 [n, height, width, 3], with sides that are multiples of
  // token_side(). Returns [tokens, output_width]: stack by stack, picture by
  // picture, and row by row. REQUIRES: at least one picture.
  at::Tensor Forward(std::span<const at::Tensor> stacks) const;

 private:
  class Layer;

  Shape shape_;
  at::Tensor patch_weight_;
  std::vector<Layer*> blocks_;
  RmsNorm* merger_norm_;
  Linear* merger_input_;
  Linear* merger_output_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_QWEN_VISION_H_

#ifndef VLA_WORKER_NN_CLIP_TEXT_H_
#define VLA_WORKER_NN_CLIP_TEXT_H_

#include <cstdint>

#include "worker/nn/transformer_layer.h"

namespace vla::nn {

// CLIP's text tower, with the tensor names of OpenAI's own code.
class ClipText : public Module {
 public:
  struct Shape {
    int64_t depth;
    int64_t width;
    int64_t heads;
    int64_t vocabulary;
    // The most tokens of a text.
    int64_t context;
    int64_t output_width;
  };
  explicit ClipText(const Shape& shape);

  // `ids` is [n, tokens], and `ends` [n] has the places of the end-of-text
  // tokens, after which nothing counts. Returns [n, output width].
  at::Tensor Forward(const at::Tensor& ids, const at::Tensor& ends) const;

 private:
  Embedding* tokens_;
  at::Tensor positions_;
  TransformerLayers* layers_;
  LayerNorm* norm_;
  at::Tensor projection_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_CLIP_TEXT_H_

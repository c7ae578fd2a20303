#ifndef VLA_WORKER_NN_GPT2_H_
#define VLA_WORKER_NN_GPT2_H_

#include <cstdint>

#include "worker/nn/transformer_layer.h"

namespace vla::nn {

// GPT-2 without its vocabulary, with the tensor names of transformers.
class Gpt2 : public Module {
 public:
  struct Shape {
    int64_t depth;
    int64_t width;
    int64_t heads;
    int64_t positions;
    Activation activation;
    double dropout;
  };
  // A fresh table of positions is zero, which is what weights need that were
  // trained without one.
  explicit Gpt2(const Shape& shape);

  // `inputs` is [n, tokens, width], and `positions` [n, tokens]. `visible` is
  // as for a TransformerLayer.
  at::Tensor Forward(const at::Tensor& inputs, const at::Tensor& positions,
                     const at::Tensor& visible) const;

 private:
  double dropout_;
  Embedding* positions_;
  TransformerLayers* layers_;
  LayerNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_GPT2_H_

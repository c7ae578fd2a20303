#include "worker/nn/clip_text.h"

#include <cmath>

namespace vla::nn {

ClipText::ClipText(const Shape& shape)
    : tokens_(Add<Embedding>("token_embedding", shape.vocabulary, shape.width,
                             Normal(0.02))),
      positions_(AddParameter("positional_embedding",
                              {shape.context, shape.width}, Normal(0.01))),
      layers_(Add<TransformerLayers>(
          "transformer.resblocks", shape.depth,
          TransformerLayer::Shape{TransformerLayer::Dialect::kClip, shape.width,
                                  shape.heads, Activation::kQuickGelu})),
      norm_(Add<LayerNorm>("ln_final", shape.width)),
      projection_(AddParameter("text_projection",
                               {shape.width, shape.output_width},
                               Normal(1 / std::sqrt(shape.width)))) {}

at::Tensor ClipText::Forward(const at::Tensor& ids,
                             const at::Tensor& ends) const {
  const int64_t length = ids.size(1);
  const at::Tensor outputs = layers_->Forward(
      tokens_->Rows(ids) + positions_.narrow(0, 0, length),
      at::ones({1, length, length}, ids.options().dtype(at::kBool)).tril());
  const at::Tensor rows =
      at::arange(ids.size(0), ids.options()) * length + ends;
  return at::matmul(norm_->Forward(outputs.flatten(0, 1).index_select(0, rows)),
                    projection_);
}

}  // namespace vla::nn

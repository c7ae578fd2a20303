#include "worker/nn/gpt2.h"

#include <cmath>

#include "worker/kernels/operations.h"

namespace vla::nn {

Gpt2::Gpt2(const Shape& shape)
    : dropout_(shape.dropout),
      positions_(
          Add<Embedding>("wpe", shape.positions, shape.width, Constant(0))),
      layers_(Add<TransformerLayers>(
          "h", shape.depth,
          TransformerLayer::Shape{
              .dialect = TransformerLayer::Dialect::kGpt2,
              .width = shape.width,
              .heads = shape.heads,
              .activation = shape.activation,
              .dropout = shape.dropout,
              .output_factor = 1 / std::sqrt(2 * shape.depth)})),
      norm_(Add<LayerNorm>("ln_f", shape.width)) {}

at::Tensor Gpt2::Forward(const at::Tensor& inputs, const at::Tensor& positions,
                         const at::Tensor& visible) const {
  const at::Tensor placed = inputs + positions_->Rows(positions);
  return norm_->Forward(layers_->Forward(
      kernels::Dropout(placed, dropout_, training()), visible));
}

}  // namespace vla::nn

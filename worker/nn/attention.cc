#include "worker/nn/attention.h"

#include <utility>
#include <vector>

#include "worker/kernels/operations.h"

namespace vla::nn {

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads,
                                       double dropout, Init output_weight)
    : heads_(heads),
      dropout_(dropout),
      input_(Add<Matrix>("", Matrix::Kind::kLinear, width, 3 * width,
                         XavierUniform(width, 3 * width), "in_proj_weight")),
      input_bias_(AddParameter("in_proj_bias", {3 * width}, Constant(0))),
      output_(Add<Linear>("out_proj", width, width, std::move(output_weight),
                          Constant(0))) {}

at::Tensor MultiheadAttention::Forward(const at::Tensor& queries,
                                       const at::Tensor& keys,
                                       const at::Tensor& values,
                                       const at::Tensor& visible) const {
  const int64_t width = queries.size(2);
  std::vector<at::Tensor> biases = input_bias_.chunk(3);
  // A bias on the keys shifts all of a query's scores alike, which softmax
  // ignores. Its gradient would be rounding alone, and Adam would amplify that.
  biases[1].reset();
  const auto project = [&](const at::Tensor& x, int part) {
    return input_->Apply(x, biases[part], part * width, width)
        .unflatten(2, {heads_, -1})
        .transpose(1, 2);
  };
  return output_->Forward(kernels::Attend(
      project(queries, 0), project(keys, 1), project(values, 2),
      {.visible = visible.defined() ? visible.unsqueeze(1) : visible,
       .dropout = training() ? dropout_ : 0}));
}

}  // namespace vla::nn

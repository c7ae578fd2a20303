#include "worker/models/foreact/layers.h"

#include <algorithm>

#include "worker/nn/autocast.h"

namespace vla::foreact {

at::Tensor AttendLinearly(const at::Tensor& queries, const at::Tensor& keys,
                          const at::Tensor& values) {
  const nn::FullPrecision fp32;
  const auto by_head = [](const at::Tensor& x) {
    return x.to(at::kFloat).transpose(1, 2);
  };
  // The channel of ones sums the weights.
  const at::Tensor summary =
      at::matmul(by_head(keys).relu().transpose(2, 3),
                 at::constant_pad_nd(by_head(values), {0, 1}, 1));
  const std::vector<at::Tensor> sums =
      at::matmul(by_head(queries).relu(), summary)
          .split_with_sizes({values.size(3), 1}, 3);
  return (sums[0] / (sums[1] + 1e-15)).transpose(1, 2).flatten(2);
}

GatedConv::GatedConv(int64_t width, int64_t hidden)
    : widen_(Add<nn::Conv2d>("conv_inverted",
                             nn::Conv2d::Shape{width, 2 * hidden})),
      mix_(Add<nn::Conv2d>("conv_depth",
                           nn::Conv2d::Shape{.inputs = 2 * hidden,
                                             .outputs = 2 * hidden,
                                             .kernel = 3,
                                             .groups = 2 * hidden})),
      narrow_(Add<nn::Conv2d>("conv_point", nn::Conv2d::Shape{hidden, width},
                              nullptr)) {}

at::Tensor GatedConv::Forward(const at::Tensor& x,
                              const std::vector<Grid>& grids) const {
  std::vector<at::Tensor> parts =
      SplitByGrid(at::silu(widen_->ForwardPixels(x)), grids);
  for (size_t i = 0; i < grids.size(); ++i) {
    const std::vector<at::Tensor> halves =
        mix_
            ->ForwardPixels(parts[i].reshape(
                {-1, grids[i].height, grids[i].width, parts[i].size(2)}))
            .chunk(2, 3);
    parts[i] = (halves[0] * at::silu(halves[1]))
                   .reshape({x.size(0), grids[i].tokens(), -1});
  }
  return narrow_->ForwardPixels(parts.size() == 1 ? parts[0]
                                                  : at::cat(parts, 1));
}

std::vector<at::Tensor> SplitByGrid(const at::Tensor& x,
                                    const std::vector<Grid>& grids) {
  if (grids.size() == 1) return {x};
  std::vector<int64_t> sizes(grids.size());
  std::ranges::transform(grids, sizes.begin(), &Grid::tokens);
  return x.split_with_sizes(sizes, 1);
}

}  // namespace vla::foreact

#ifndef VLA_WORKER_MODELS_FOREACT_LAYERS_H_
#define VLA_WORKER_MODELS_FOREACT_LAYERS_H_

#include <cstdint>
#include <vector>

#include "worker/nn/layers.h"

namespace vla::foreact {

// Attention by the kernel relu(q) . relu(k), in fp32, in time that is linear in
// the tokens. All three are [n, tokens, heads, size]. Returns
// [n, tokens, heads * size].
at::Tensor AttendLinearly(const at::Tensor& queries, const at::Tensor& keys,
                          const at::Tensor& values);

// Consecutive tokens that are `count` pictures, each row by row.
struct Grid {
  int64_t tokens() const { return count * height * width; }

  int64_t count;
  int64_t height;
  int64_t width;
};

// A gated MLP whose hidden layer also mixes each token's neighbours.
class GatedConv : public nn::Module {
 public:
  GatedConv(int64_t width, int64_t hidden);

  // `x` is [n, tokens, width], and `grids` cover its tokens.
  at::Tensor Forward(const at::Tensor& x, const std::vector<Grid>& grids) const;

 private:
  nn::Conv2d* widen_;
  nn::Conv2d* mix_;
  nn::Conv2d* narrow_;
};

// The tokens of each grid, as [n, its tokens, width].
std::vector<at::Tensor> SplitByGrid(const at::Tensor& x,
                                    const std::vector<Grid>& grids);

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_LAYERS_H_

#include "worker/nn/resnet.h"

#include <array>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"

namespace vla::nn {
namespace {

using Activated = Conv2d::Activated;

Conv2d::Shape Stem(int64_t width) {
  return {.inputs = 3, .outputs = width, .kernel = 7, .stride = 2};
}

Init HeNormal(const Conv2d::Shape& shape) {
  const int64_t fan_out = shape.outputs * shape.kernel * shape.kernel;
  return Normal(std::sqrt(2 / static_cast<double>(fan_out)));
}

std::array<int, 4> BlocksPerStage(int depth) {
  switch (depth) {
    case 18:
      return {2, 2, 2, 2};
    case 101:
      return {3, 4, 23, 3};
    case 152:
      return {3, 8, 36, 3};
    default:
      return {3, 4, 6, 3};
  }
}

}  // namespace

// A chain of convolutions, added to its input.
class ResNet::Residual : public Block {
 public:
  explicit Residual(const std::vector<Conv2d::Shape>& chain) {
    Conv2d::Shape overall = {chain.front().inputs, chain.back().outputs};
    for (const Conv2d::Shape& shape : chain) {
      const size_t number = chain_.size() + 1;
      chain_.push_back(AddUnit(absl::StrCat("conv", number),
                               absl::StrCat("bn", number), shape));
      overall.stride *= shape.stride;
    }
    if (overall.stride != 1 || overall.inputs != overall.outputs) {
      shortcut_ = AddUnit("downsample.0", "downsample.1", overall);
    }
  }

  at::Tensor Forward(const at::Tensor& x) const {
    return Run({x}, [this](const Tensors& inputs) {
      const at::Tensor& in = inputs[0];
      const at::Tensor kept =
          shortcut_.conv ? shortcut_.Forward(in, Activated::kNo) : in;
      at::Tensor y = in;
      for (const Unit& unit : chain_)
        y = unit.Forward(y, Activated::kByRelu,
                         &unit == &chain_.back() ? kept : at::Tensor());
      return Tensors{y};
    })[0];
  }

 private:
  struct Unit {
    at::Tensor Forward(const at::Tensor& x, Activated activated,
                       const at::Tensor& residual = {}) const {
      return conv->Forward(x, *norm, activated, residual);
    }
    Conv2d* conv = nullptr;
    FrozenBatchNorm2d* norm = nullptr;
  };

  Unit AddUnit(const std::string& conv, const std::string& norm,
               const Conv2d::Shape& shape) {
    return {Add<Conv2d>(conv, shape, HeNormal(shape)),
            Add<FrozenBatchNorm2d>(norm, shape.outputs)};
  }

  std::vector<Unit> chain_;
  Unit shortcut_;
};

ResNet::ResNet(int depth, int64_t width, bool dilate_last_stage)
    : stem_(Add<Conv2d>("conv1", Stem(width), HeNormal(Stem(width)))),
      stem_norm_(Add<FrozenBatchNorm2d>("bn1", width)),
      channels_(width) {
  const std::array<int, 4> blocks = BlocksPerStage(depth);
  for (int stage = 0; stage < 4; ++stage, width *= 2) {
    const bool dilated = dilate_last_stage && stage == 3;
    for (int block = 0; block < blocks[stage]; ++block) {
      const int64_t stride = block == 0 && stage > 0 && !dilated ? 2 : 1;
      const int64_t dilation = block > 0 && dilated ? 2 : 1;
      std::vector<Conv2d::Shape> chain;
      if (depth < 50) {
        chain = {{channels_, width, 3, stride}, {width, width, 3}};
      } else {
        chain = {{channels_, width},
                 {width, width, 3, stride, dilation},
                 {width, 4 * width}};
      }
      blocks_.push_back(
          Add<Residual>(absl::StrCat("layer", stage + 1, ".", block), chain));
      channels_ = chain.back().outputs;
    }
  }
}

Tensors ResNet::Forward(Tensors images) const {
  for (at::Tensor& x : images) {
    // The maximum and ReLU commute, and pooling leaves a quarter to do.
    x = at::max_pool2d(stem_->Forward(x, *stem_norm_, Activated::kNo),
                       /*kernel_size=*/3, /*stride=*/2, /*padding=*/1)
            .relu();
  }
  for (const Residual* block : blocks_) {
    for (at::Tensor& x : images) x = block->Forward(x);
  }
  return images;
}

}  // namespace vla::nn

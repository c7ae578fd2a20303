#ifndef VLA_WORKER_NN_RESNET_H_
#define VLA_WORKER_NN_RESNET_H_

#include <cstdint>
#include <vector>

#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vla::nn {

// A ResNet without its classifier, with frozen batch norms and torchvision's
// tensor names.
class ResNet : public Module {
 public:
  // `depth` is 18, 34, 50, 101 or 152. From 50 on, the last stage can dilate in
  // place of its stride. `width` is that of the first stage, 64 in torchvision.
  ResNet(int depth, int64_t width, bool dilate_last_stage);

  // Each from [n, 3, h, w] to [n, channels(), h / 32, w / 32].
  Tensors Forward(Tensors images) const;
  int64_t channels() const { return channels_; }

 private:
  class Residual;

  Conv2d* stem_;
  FrozenBatchNorm2d* stem_norm_;
  std::vector<Residual*> blocks_;
  int64_t channels_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_RESNET_H_

#ifndef VLA_WORKER_TRAIN_AUGMENTATION_H_
#define VLA_WORKER_TRAIN_AUGMENTATION_H_

#include <cstdint>
#include <span>

#include "proto/data.pb.h"
#include "worker/models/samples.h"

namespace vla {

// Changes the cameras' pictures in place. The change depends only on a sample's
// seed and the camera's name, and is the same for all frames of a window.
void Augment(const v1::Augmentation& settings, std::span<const uint64_t> seeds,
             Samples& samples);

// Whether Augment() may change anything.
bool Augments(const v1::Augmentation& settings);

// Factors of 1 and a turn of 0 change nothing. Each is torchvision's function
// of that name, and they apply in this order.
struct ColorChange {
  float brightness = 1;
  float contrast = 1;
  float saturation = 1;
  float hue = 0;
};
// `picture` is [height, width, 3], uint8 and contiguous.
void ChangeColors(const ColorChange& change, const at::Tensor& picture);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_AUGMENTATION_H_

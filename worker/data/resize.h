#ifndef VLA_WORKER_DATA_RESIZE_H_
#define VLA_WORKER_DATA_RESIZE_H_

#include <ATen/ATen.h>

#include "common/base/content_cache.h"
#include "worker/data/image.h"

namespace vla {

// Scales `image` into `target`, which is uint8 [height, width, 3]. The filter
// is torchvision's antialiased bilinear one, so that an exported policy, which
// LeRobot resizes for, sees what training saw.
void ResizeInto(const ImageView& image, const at::Tensor& target);

// Of all that decides the pixels of `target`, but for the image.
ContentKey ResizingKey(const at::Tensor& target);

// `picture` is uint8 [height, width, 3], and contiguous.
ImageView ViewOf(const at::Tensor& picture);

}  // namespace vla

#endif  // VLA_WORKER_DATA_RESIZE_H_

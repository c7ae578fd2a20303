#include "worker/data/resize.h"

#include <ATen/Version.h>
#include <torch/version.h>

namespace vla {

void ResizeInto(const ImageView& image, const at::Tensor& target) {
  const at::Tensor source = at::from_blob(
      const_cast<uint8_t*>(image.pixels), {image.height, image.width, 3},
      {image.bytes_per_row, 3, 1}, at::kByte);
  if (source.sizes() == target.sizes()) {
    target.copy_(source);
    return;
  }
  const at::Tensor resized = at::_upsample_bilinear2d_aa(
      source.contiguous().unsqueeze(0).permute({0, 3, 1, 2}),
      {target.size(0), target.size(1)}, /*align_corners=*/false);
  target.copy_(resized[0].permute({1, 2, 0}));
}

ContentKey ResizingKey(const at::Tensor& target) {
  static const ContentKey filter = ContentKey()
                                       .With("antialiased bilinear")
                                       .With(TORCH_VERSION)
                                       .With(at::get_cpu_capability());
  return filter.With(target.size(0)).With(target.size(1));
}

ImageView ViewOf(const at::Tensor& picture) {
  const auto width = static_cast<int>(picture.size(1));
  return {picture.const_data_ptr<uint8_t>(), static_cast<int>(picture.size(0)),
          width, 3 * width};
}

}  // namespace vla

#ifndef VLA_WORKER_DATA_IMAGE_H_
#define VLA_WORKER_DATA_IMAGE_H_

#include <cstdint>

namespace vla {

// Of a picture's file.
inline constexpr int64_t kMaxPictureBytes = 256 << 20;
inline constexpr int64_t kMaxPixels = int64_t{8192} * 8192;

// 8-bit RGB pixels that somebody else owns.
struct ImageView {
  const uint8_t* pixels = nullptr;
  int height = 0;
  int width = 0;
  int bytes_per_row = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_IMAGE_H_

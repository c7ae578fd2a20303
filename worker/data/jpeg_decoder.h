#ifndef VLA_WORKER_DATA_JPEG_DECODER_H_
#define VLA_WORKER_DATA_JPEG_DECODER_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/data/image.h"

namespace vla {

// Gives the very pixels that torchvision and Pillow do, since all three call
// libjpeg-turbo. FFmpeg's differ by a few levels. Not thread-safe.
class JpegDecoder {
 public:
  JpegDecoder();

  // Valid until the next call. Refuses a damaged file.
  absl::StatusOr<ImageView> Decode(std::string_view file);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
  std::vector<uint8_t> pixels_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_JPEG_DECODER_H_

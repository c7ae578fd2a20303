#include "worker/draw/png.h"

#include "worker/draw/canvas.h"

namespace vla {

absl::Status WritePng(std::span<const uint8_t> rgb, int width,
                      const fs::path& path) {
  const auto height = static_cast<int>(std::ssize(rgb) / 3 / width);
  Canvas canvas(height, width, {});
  canvas.DrawPicture(rgb, width, {0, 0},
                     {static_cast<double>(width), static_cast<double>(height)});
  return canvas.WritePng(path);
}

}  // namespace vla

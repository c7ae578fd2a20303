#ifndef VLA_WORKER_DRAW_PNG_H_
#define VLA_WORKER_DRAW_PNG_H_

#include <cstdint>
#include <span>

#include "common/base/files.h"

namespace vla {

// `rgb` is row by row, with no gaps.
absl::Status WritePng(std::span<const uint8_t> rgb, int width,
                      const fs::path& path);

}  // namespace vla

#endif  // VLA_WORKER_DRAW_PNG_H_

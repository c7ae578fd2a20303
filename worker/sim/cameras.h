#ifndef VLA_WORKER_SIM_CAMERAS_H_
#define VLA_WORKER_SIM_CAMERAS_H_

#include <cstdint>

#include "worker/draw/canvas.h"
#include "worker/sim/tabletop.h"

namespace vla {

enum class TabletopCamera : uint8_t {
  // Looks at the table from its front.
  kFixed,
  // Looks down past the fingers.
  kWrist,
};

// A square picture of `size` pixels.
Canvas Photograph(const Tabletop& scene, TabletopCamera camera, int size);

}  // namespace vla

#endif  // VLA_WORKER_SIM_CAMERAS_H_

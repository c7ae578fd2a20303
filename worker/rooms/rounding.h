// The precision of scenes on disk. Neither function returns -0.
#ifndef VLA_WORKER_ROOMS_ROUNDING_H_
#define VLA_WORKER_ROOMS_ROUNDING_H_

#include <cmath>

namespace vla::rooms {

inline double RoundLength(double metres) {
  return std::round(metres * 100) / 100 + 0.0;
}

inline double RoundRotation(double part) {
  return std::round(part * 1e5) / 1e5 + 0.0;
}

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_ROUNDING_H_

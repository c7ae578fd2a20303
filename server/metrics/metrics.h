#ifndef VLA_SERVER_METRICS_METRICS_H_
#define VLA_SERVER_METRICS_METRICS_H_

#include <cstdint>
#include <string>

#include "server/core/coordinator.h"

namespace vla {

// The core's present state in Prometheus's text format. A job has series from
// its first attempt until an hour after its end, which bounds their number.
std::string RenderMetrics(const Coordinator& core, int64_t now_ms);

}  // namespace vla

#endif  // VLA_SERVER_METRICS_METRICS_H_

#ifndef VLA_WORKER_DATA_STATISTICS_H_
#define VLA_WORKER_DATA_STATISTICS_H_

#include <span>

#include "worker/data/dataset.h"

namespace vla {

// Over the rows of `episodes`, of which there is at least one. The deviation is
// the population's. Quantiles are exact, and interpolated as NumPy's are.
v1::Feature::Statistics Measure(const Column& column,
                                std::span<const Episode> episodes);

}  // namespace vla

#endif  // VLA_WORKER_DATA_STATISTICS_H_

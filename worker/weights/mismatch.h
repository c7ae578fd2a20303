// Telling people which tensors are meant.
#ifndef VLA_WORKER_WEIGHTS_MISMATCH_H_
#define VLA_WORKER_WEIGHTS_MISMATCH_H_

#include <string>
#include <vector>

#include "worker/weights/matching.h"

namespace vla {

// A few hundred bytes at most. Of many names, the numbers and then the endings
// become *, so that the entries also serve as patterns.
std::string ListNames(const std::vector<std::string>& names);

// What no rule allows, and the keys that would, which begin with `prefix`.
// Empty if there is nothing.
std::string DescribeMismatch(const Matching& matching, const TensorMap& model,
                             const std::string& prefix);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_MISMATCH_H_

// Telling people which tensors are meant.
#ifndef VLA_WORKER_WEIGHTS_MISMATCH_H_
#define VLA_WORKER_WEIGHTS_MISMATCH_H_

#include <string>
#include <vector>

#include "worker/weights/matching.h"

namespace vla {

// A few hundred bytes at most. Many names are summed up in patterns that match
// none of `others`.
std::string ListNames(const std::vector<std::string>& names,
                      const std::vector<std::string>& others);

// What no rule allows, and the keys that would, which begin with `prefix`.
// Empty if there is nothing.
std::string DescribeMismatch(const Matching& matching, const TensorMap& model,
                             const std::string& prefix);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_MISMATCH_H_

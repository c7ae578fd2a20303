#ifndef VLA_WORKER_MODELS_LM_TOKEN_WEIGHTS_H_
#define VLA_WORKER_MODELS_LM_TOKEN_WEIGHTS_H_

#include <span>
#include <string>
#include <vector>

#include "worker/models/lm/config.h"

namespace vla::lm {

// The weight in the loss of each token of an answer, which `pieces` spell. All
// are 1 unless `settings` has token weights, and the answer is JSON with a
// number under one of their keys, at any depth.
std::vector<float> WeighTokens(const Settings& settings,
                               std::span<const std::string> pieces);

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_TOKEN_WEIGHTS_H_

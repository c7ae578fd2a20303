#ifndef VLA_WORKER_MODELS_LM_TOKEN_WEIGHTS_H_
#define VLA_WORKER_MODELS_LM_TOKEN_WEIGHTS_H_

#include <span>
#include <string>
#include <vector>

#include "worker/models/lm/config.h"

namespace vla::lm {

// Whether `settings` has token weights, and the answer is JSON with a number
// under one of their keys, at any depth.
bool HasWeightedNumbers(const Settings& settings, const std::string& answer);

// The weight in the loss of each token of an answer, which `pieces` spell. All
// are 1 unless it has weighted numbers.
std::vector<float> WeighTokens(const Settings& settings,
                               std::span<const std::string> pieces);

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_TOKEN_WEIGHTS_H_

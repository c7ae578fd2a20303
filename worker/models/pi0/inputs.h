#ifndef VLA_WORKER_MODELS_PI0_INPUTS_H_
#define VLA_WORKER_MODELS_PI0_INPUTS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/models/two_towers/batch.h"

namespace vla::pi0 {

// The pictures of a batch's slots as [pictures, 3, side, side], from -1 to 1:
// as large as they fit, between black bars. On the batch's device, because
// they are resized in floats. REQUIRES: there is a slot.
at::Tensor FitPictures(const Batch& batch, int64_t side);

std::string Pi0Prompt(std::string_view task);
// `state` is normalised.
std::string Pi05Prompt(std::string_view task, const std::vector<float>& state);
// The fixed parts of that.
std::vector<std::string> Pi05Phrases();

}  // namespace vla::pi0

#endif  // VLA_WORKER_MODELS_PI0_INPUTS_H_

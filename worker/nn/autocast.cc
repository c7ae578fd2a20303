#include "worker/nn/autocast.h"

#include <ATen/autocast_mode.h>

namespace vla::nn {

Bf16Autocast::Bf16Autocast(at::Device device, bool enabled)
    : device_(device.type()) {
  at::autocast::set_autocast_dtype(device_, at::kBFloat16);
  at::autocast::set_autocast_enabled(device_, enabled);
}

Bf16Autocast::~Bf16Autocast() {
  at::autocast::set_autocast_enabled(device_, false);
  // Or the next pass would silently use the weights from before the update.
  at::autocast::clear_cache();
}

}  // namespace vla::nn

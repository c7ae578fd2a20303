#ifndef VLA_WORKER_NN_AUTOCAST_H_
#define VLA_WORKER_NN_AUTOCAST_H_

#include <ATen/ATen.h>

namespace vla::nn {

// While it lives, and if `enabled`, this thread's matrix products and
// convolutions run in bf16. It does not nest. Run backward after it has ended.
class Bf16Autocast {
 public:
  Bf16Autocast(at::Device device, bool enabled);
  Bf16Autocast(const Bf16Autocast&) = delete;
  Bf16Autocast& operator=(const Bf16Autocast&) = delete;
  ~Bf16Autocast();

 private:
  at::DeviceType device_;
};

// While it lives, this thread computes as if there were no Bf16Autocast.
class FullPrecision {
 private:
  c10::impl::ExcludeDispatchKeyGuard guard_{c10::autocast_dispatch_keyset};
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_AUTOCAST_H_

#ifndef VLA_WORKER_TRAIN_KERNEL_KEY_H_
#define VLA_WORKER_TRAIN_KERNEL_KEY_H_

#include <ATen/ATen.h>

#include "common/base/content_cache.h"

namespace vla {

// Differs between two processes whose kernels may round differently: by the
// program, its libraries, their settings, the threads or the processor.
// REQUIRES: SetUpDevice() has been called.
ContentKey KernelKey(at::Device device);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_KERNEL_KEY_H_

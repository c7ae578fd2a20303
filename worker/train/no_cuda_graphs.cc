// Takes the place of cuda_graphs.cc in a build without CUDA.
#include "worker/train/replay.h"

namespace vla {

std::unique_ptr<WorkRecorder> NewGraphRecorder(at::Device /*device*/) {
  return nullptr;
}

}  // namespace vla

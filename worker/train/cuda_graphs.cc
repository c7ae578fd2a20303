#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

#include <memory>
#include <vector>

#include "worker/train/replay.h"

namespace vla {
namespace {

class GraphRecorder final : public WorkRecorder {
 public:
  explicit GraphRecorder(at::Device device)
      : stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false,
                                             device.index())) {}

  Work RunAndRecord(const Work& work) override {
    c10::Event inputs_ready(at::kCUDA);
    inputs_ready.record(
        c10::cuda::getCurrentCUDAStream(stream_.device_index()).unwrap());
    inputs_ready.block(stream_.unwrap());
    // The default stream cannot be captured. The real run is on this one too,
    // since it makes the workspaces and plans that a capture may not make.
    const c10::StreamGuard on_stream(stream_.unwrap());
    work();
    stream_.synchronize();
    // The graphs' pool cannot use what that run has left in the cache.
    c10::cuda::CUDACachingAllocator::emptyCache();

    at::cuda::CUDAGraph& graph =
        *graphs_.emplace_back(std::make_unique<at::cuda::CUDAGraph>());
    // The loader's and the checkpoint's threads go on calling CUDA meanwhile.
    graph.capture_begin(pool_, cudaStreamCaptureModeThreadLocal);
    work();
    graph.capture_end();
    return [&graph] { graph.replay(); };
  }

 private:
  c10::cuda::CUDAStream stream_;
  // Shared, since the graphs run one at a time and leave nothing in it.
  decltype(at::cuda::graph_pool_handle()) pool_ = at::cuda::graph_pool_handle();
  std::vector<std::unique_ptr<at::cuda::CUDAGraph>> graphs_;
};

}  // namespace

std::unique_ptr<WorkRecorder> NewGraphRecorder(at::Device device) {
  if (!device.is_cuda()) return nullptr;
  return std::make_unique<GraphRecorder>(device);
}

}  // namespace vla

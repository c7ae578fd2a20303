#include "worker/train/device.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <malloc.h>
#include <torch/version.h>

#include <cstdlib>
#include <limits>
#include <mutex>
#include <utility>

#include "worker/models/host_entries.h"

namespace vla {

void KeepFreedMemory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
}

absl::StatusOr<at::Device> SetUpDevice(const v1::Job& job, int gpu_index) {
  at::set_num_threads(job.resources().threads());
  const bool deterministic = job.train().deterministic();
  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  context.setDeterministicCuDNN(deterministic);
  // Timing decides which kernel wins, so it could differ after a restart.
  context.setBenchmarkCuDNN(!deterministic);
  if (job.resources().device() != v1::Resources::CUDA)
    return at::Device(at::kCPU);

  if (deterministic)
    setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  if (!at::hasCUDA()) {
    return absl::FailedPreconditionError(
        "LibTorch finds no GPU. Check the driver with nvidia-smi and build "
        "with "
        "`./dev build --cuda`, or choose the device cpu.");
  }
  // Not for a CPU, whose oneDNN would take the first as leave to round too.
  context.setAllowTF32CuBLAS(job.train().tf32());
  context.setAllowTF32CuDNN(job.train().tf32());
  context.lazyInitDevice(at::kCUDA);
  const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(gpu_index));
  c10::impl::VirtualGuardImpl(at::kCUDA).setDevice(device);
  return device;
}

v1::Platform DescribePlatform(at::Device device, int ranks) {
  v1::Platform platform;
  platform.set_libtorch(TORCH_VERSION);
  platform.set_kernels(device.is_cuda() ? "cuda"
                                        : "cpu " + at::get_cpu_capability());
  platform.set_ranks(ranks);
  return platform;
}

void SeedDevice(at::Device device, uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

at::Tensor HostBufferFor(const at::Tensor& tensor) {
  return at::empty_strided(
      tensor.sizes(), tensor.strides(),
      at::dtype(tensor.scalar_type()).pinned_memory(tensor.is_cuda()));
}

void WaitForDevice(at::Device device) {
  if (device.is_cpu()) return;
  c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
}

Uploader::Uploader(at::Device device) {
  if (device.is_cpu()) return;
  stream_ = c10::impl::VirtualGuardImpl(device.type())
                .getStreamFromGlobalPool(device);
}

Uploader::Tensors Uploader::Upload(const Tensors& tensors) const {
  if (!stream_) return tensors;
  const at::Device device = stream_->device();
  const c10::Stream computing =
      c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  const c10::StreamGuard copying(*stream_);
  Tensors uploaded = tensors;
  for (auto& [name, tensor] : uploaded) {
    if (!tensor.is_cpu() || StaysOnHost(name)) continue;
    // A tensor with gaps would go through a buffer that is not page-locked.
    if (!tensor.is_non_overlapping_and_dense()) tensor = tensor.contiguous();
    tensor = tensor.pin_memory().to(device, /*non_blocking=*/true);
    // Or the next upload could be given this memory while it is being read.
    tensor.record_stream(computing);
  }
  c10::Event arrived(device.type());
  arrived.record(*stream_);
  arrived.block(computing);
  return uploaded;
}

PhaseClock::PhaseClock(at::Device device) : device_(device) { Mark(""); }

void PhaseClock::Mark(std::string phase) {
  Stamp stamp = {std::move(phase), std::chrono::steady_clock::now(), {}};
  if (!device_.is_cpu()) {
    stamp.event.emplace(device_.type(), c10::EventFlag::BACKEND_DEFAULT)
        .record(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
  }
  stamps_.push_back(std::move(stamp));
}

void PhaseClock::Resume(std::string phase) {
  Mark(std::move(phase));
  stamps_.back().resumes = true;
}

std::map<std::string, double> PhaseClock::Wait() const {
  if (const auto& last = stamps_.back().event) last->synchronize();
  std::map<std::string, double> seconds;
  double interrupted = 0;
  for (size_t i = 1; i < stamps_.size(); ++i) {
    const Stamp& from = stamps_[i - 1];
    const Stamp& to = stamps_[i];
    const double span =
        from.event && to.event
            ? from.event->elapsedTime(*to.event) / 1000
            : std::chrono::duration<double>(to.host_time - from.host_time)
                  .count();
    if (to.phase.empty()) {
      interrupted += span;
    } else {
      seconds[to.phase] +=
          span + (to.resumes ? 0 : std::exchange(interrupted, 0));
    }
  }
  return seconds;
}

}  // namespace vla

// All that differs between training on a CPU and on a GPU, but for the backend
// of the collectives.
#ifndef VLA_WORKER_TRAIN_DEVICE_H_
#define VLA_WORKER_TRAIN_DEVICE_H_

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "proto/checkpoint.pb.h"

namespace vla {

// For the whole process. By default every large tensor is mapped, faulted in
// and unmapped again in every step.
void KeepFreedMemory();

// Sets this process's threads and kernels as the resolved job says, and returns
// the device to train on. Call it before any other use of LibTorch.
absl::StatusOr<at::Device> SetUpDevice(const v1::Job& job, int gpu_index);

v1::Platform DescribePlatform(at::Device device, int ranks);

// Seeds the generator that dropout draws from.
void SeedDevice(at::Device device, uint64_t seed);

// Unfilled CPU memory with the tensor's layout, which its device can write to
// without the host waiting.
at::Tensor HostBufferFor(const at::Tensor& tensor);

// Returns once the device has done all that this thread has given it.
void WaitForDevice(at::Device device);

// Copies tensors to a GPU on a stream of its own, so while it computes.
class Uploader {
 public:
  using Tensors = std::map<std::string, at::Tensor>;

  explicit Uploader(at::Device device);

  // The host does not wait; what is given to the device afterwards does. Any
  // that are not page-locked are first copied to memory that is.
  Tensors Upload(const Tensors& tensors) const;

 private:
  std::optional<c10::Stream> stream_;
};

// Times the phases of the work that is given to a device, without waiting.
class PhaseClock {
 public:
  explicit PhaseClock(at::Device device);

  // What was given since the last mark belongs to `phase`.
  void Mark(std::string phase);

  // What is given between these two belongs to `phase`, and not to that of the
  // next mark.
  void Interrupt() { Mark(""); }
  void Resume(std::string phase);

  // Waits for the device to reach the last mark. Seconds by phase.
  std::map<std::string, double> Wait() const;

 private:
  struct Stamp {
    std::string phase;
    std::chrono::steady_clock::time_point host_time;
    std::optional<c10::Event> event;
    bool resumes = false;
  };

  at::Device device_;
  std::vector<Stamp> stamps_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_DEVICE_H_

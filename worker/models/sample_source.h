#ifndef VLA_WORKER_MODELS_SAMPLE_SOURCE_H_
#define VLA_WORKER_MODELS_SAMPLE_SOURCE_H_

#include <cstdint>
#include <memory>
#include <span>

#include "proto/checkpoint.pb.h"
#include "worker/models/samples.h"

namespace vla {

// One thread's access to samples, with whatever decoders that takes.
class SampleReader {
 public:
  virtual ~SampleReader() = default;

  // The result depends on nothing but `samples`, which are in
  // [0, profile().training_samples()), numbered through the data sets in order.
  virtual absl::StatusOr<Samples> Read(std::span<const int64_t> samples) = 0;
  // The same, but it may leave out the cameras, which take most of the time.
  virtual absl::StatusOr<Samples> Skim(std::span<const int64_t> samples) {
    return Read(samples);
  }
};

// The training samples, as the engine sees them. Thread-safe.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual const v1::DataProfile& profile() const = 0;
  // Called on the thread that will use the reader, which the source outlives.
  virtual std::unique_ptr<SampleReader> NewReader() const = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_SAMPLE_SOURCE_H_

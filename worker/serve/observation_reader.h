#ifndef VLA_WORKER_SERVE_OBSERVATION_READER_H_
#define VLA_WORKER_SERVE_OBSERVATION_READER_H_

#include <string>
#include <vector>

#include "common/job/suites.h"
#include "worker/serve/openpi_messages.h"
#include "worker/serve/trained_policy.h"

namespace vla {

// Finds a policy's inputs among a client's keys, and checks them. In a key, "/"
// and "." are the same. A feature that the map leaves out goes by its own name,
// with or without "observation." and "images.". Thread-safe.
class ObservationReader {
 public:
  // Refuses a map that names a feature which is not among `inputs`.
  static absl::StatusOr<ObservationReader> Create(
      std::vector<v1::Feature> inputs, KeyMap map);

  // The error names the key at fault, and the remedy.
  absl::StatusOr<Observation> Read(const Request& request) const;

 private:
  ObservationReader() = default;
  absl::StatusOr<at::Tensor> ReadFeature(const v1::Feature& feature,
                                         const Request& request) const;

  std::vector<v1::Feature> inputs_;
  KeyMap map_;
};

}  // namespace vla

#endif  // VLA_WORKER_SERVE_OBSERVATION_READER_H_

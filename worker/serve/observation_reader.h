#ifndef VLA_WORKER_SERVE_OBSERVATION_READER_H_
#define VLA_WORKER_SERVE_OBSERVATION_READER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/job/suites.h"
#include "worker/serve/openpi_messages.h"
#include "worker/serve/trained_policy.h"

namespace vla {

// Without "observation." and "images.".
std::string_view ShortName(std::string_view feature);

// Finds a policy's inputs among a client's keys, and checks them. In a key, "/"
// and "." are the same. A feature that the map leaves out goes by the name of
// its view, or by its own, with or without "observation." and "images.".
// Thread-safe.
class ObservationReader {
 public:
  struct Options {
    KeyMap map = {};
    // The instruction of a request that has none.
    std::optional<std::string> prompt = {};
    // Pictures come with black bars, which are cut off.
    bool letterboxed = false;
  };

  // Refuses a map that names a feature which is not among `inputs`.
  static absl::StatusOr<ObservationReader> Create(
      std::vector<v1::Feature> inputs, Options options);

  // The error names the key at fault, and the remedy.
  absl::StatusOr<Observation> Read(const Request& request) const;

 private:
  ObservationReader() = default;
  absl::StatusOr<at::Tensor> ReadFeature(const v1::Feature& feature,
                                         const Request& request) const;
  absl::StatusOr<std::string> ReadInstruction(const v1::Feature& feature,
                                              const Request& request) const;

  std::vector<v1::Feature> inputs_;
  Options options_;
};

}  // namespace vla

#endif  // VLA_WORKER_SERVE_OBSERVATION_READER_H_

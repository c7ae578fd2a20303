#ifndef VLA_WORKER_SERVE_PRESETS_H_
#define VLA_WORKER_SERVE_PRESETS_H_

#include <string>
#include <string_view>
#include <vector>

#include "worker/serve/observation_reader.h"

namespace vla {

// How to talk to one kind of client.
struct ClientFit {
  ObservationReader::Options reading = {};
  // The actions in a reply.
  int steps = 0;
  std::vector<std::string> warnings = {};
};

// Completes `fit` for one of openpi's example clients. Refuses a policy
// whose inputs that client does not send, or whose actions it cannot use.
absl::StatusOr<ClientFit> FitToPreset(std::string_view name,
                                      const TrainedPolicy& policy,
                                      ClientFit fit);

}  // namespace vla

#endif  // VLA_WORKER_SERVE_PRESETS_H_

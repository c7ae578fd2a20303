#ifndef VLA_WORKER_SERVE_POLICY_SERVER_H_
#define VLA_WORKER_SERVE_POLICY_SERVER_H_

#include <memory>

#include "nlohmann/json.hpp"
#include "proto/serving.pb.h"
#include "worker/serve/trained_policy.h"
#include "worker/serve/websocket_server.h"

namespace vla {

// What a client is told when it connects: the inputs, and the replies' form.
// REQUIRES: ServePolicy() accepts the two.
nlohmann::ordered_json PolicyMetadata(const TrainedPolicy& policy,
                                      const v1::ServeOrders& orders);

// Serves `policy`, which outlives the server, as openpi's server does. `orders`
// give all but the policy. A connection is one episode, until a request has a
// true `reset`.
absl::StatusOr<std::unique_ptr<WebSocketServer>> ServePolicy(
    const TrainedPolicy& policy, const v1::ServeOrders& orders);

}  // namespace vla

#endif  // VLA_WORKER_SERVE_POLICY_SERVER_H_

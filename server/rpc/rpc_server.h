#ifndef VLA_SERVER_RPC_RPC_SERVER_H_
#define VLA_SERVER_RPC_RPC_SERVER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server.h"
#include "server/metrics/rpc_metrics.h"
#include "server/rpc/certificate.h"
#include "server/rpc/tokens.h"

namespace vla {

struct RpcListener {
  std::string host;
  // 0 gives a free one.
  int port;
  // For TLS. Without one, only callers on this machine get in.
  std::optional<Certificate> certificate = {};
};

// Serves `services`, health and reflection, to callers whose token's role
// allows it. Sets each listener's port. Unavailable if one cannot be bound.
absl::StatusOr<std::unique_ptr<grpc::Server>> StartRpcServer(
    std::vector<RpcListener>& listeners, const Tokens& tokens,
    RpcMetrics& metrics, const std::vector<grpc::Service*>& services);

}  // namespace vla

#endif  // VLA_SERVER_RPC_RPC_SERVER_H_

#ifndef VLA_SERVER_RPC_RPC_SERVER_H_
#define VLA_SERVER_RPC_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server.h"

namespace vla {

struct RpcServer {
  std::unique_ptr<grpc::Server> server;
  int port = 0;
};

// Serves `services`, health and reflection on loopback, to callers that have
// `token`. Port 0 gives a free one. Unavailable if the port is taken.
absl::StatusOr<RpcServer> StartRpcServer(
    int port, const std::string& token,
    const std::vector<grpc::Service*>& services);

}  // namespace vla

#endif  // VLA_SERVER_RPC_RPC_SERVER_H_

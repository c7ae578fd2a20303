// What both ends of a gRPC connection must agree on.
#ifndef VLA_COMMON_NET_CHANNEL_H_
#define VLA_COMMON_NET_CHANNEL_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "common/net/endpoint.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/status.h"

namespace vla {

// Each end pings this often, and hangs up if the answer takes as long.
inline constexpr int kKeepaliveMs = 2000;

// The keepalive's own timeout notices a dead network, but a frozen peer only
// after this one, which is a minute by default.
inline constexpr char kPingTimeoutArgument[] = "grpc.http2.ping_timeout_ms";

inline constexpr char kAuthorizationKey[] = "authorization";
std::string BearerValue(const std::string& token);

// Without a certificate it connects only to this machine.
std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& endpoint);

void Authorize(grpc::ClientContext& context, const std::string& token);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace vla

#endif  // VLA_COMMON_NET_CHANNEL_H_

#include "common/net/channel.h"

#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace vla {

std::string BearerValue(const std::string& token) { return "Bearer " + token; }

std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& endpoint) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  arguments.SetInt(kPingTimeoutArgument, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Callers retry on a new channel, which must not inherit the last one's
  // backoff of up to two minutes.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(64 << 20);
  if (endpoint.certificate.empty()) {
    return grpc::CreateCustomChannel(
        endpoint.address, grpc::experimental::LocalCredentials(LOCAL_TCP),
        arguments);
  }
  // Else a connection through a network that drops packets is tried for 20 s.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2 * kKeepaliveMs);
  arguments.SetSslTargetNameOverride(kCertificateName);
  grpc::SslCredentialsOptions trust;
  trust.pem_root_certs = endpoint.certificate;
  return grpc::CreateCustomChannel(endpoint.address,
                                   grpc::SslCredentials(trust), arguments);
}

void Authorize(grpc::ClientContext& context, const std::string& token) {
  context.AddMetadata(kAuthorizationKey, BearerValue(token));
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels in a header, and those are limited to 8 KiB.
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, 2000))};
}

}  // namespace vla

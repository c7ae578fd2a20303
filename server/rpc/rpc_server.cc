#include "server/rpc/rpc_server.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/secret.h"
#include "common/net/channel.h"
#include "common/net/home.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/auth_metadata_processor.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"

namespace vla {
namespace {

// Stands before every service, so that a new one cannot forget to check.
class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit TokenCheck(const std::string& token)
      : expected_(BearerValue(token)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata,
                       grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/,
                       OutputMetadata* /*response*/) override {
    const auto offered = metadata.find(kAuthorizationKey);
    if (offered != metadata.end() &&
        SameSecret({offered->second.data(), offered->second.size()},
                   expected_)) {
      return grpc::Status::OK;
    }
    return {grpc::StatusCode::UNAUTHENTICATED,
            "the token is missing or wrong. It is in the file `token` of the "
            "coordinator's state folder; give it as VLA_TOKEN, or as the "
            "metadata `authorization: Bearer TOKEN`."};
  }

 private:
  std::string expected_;
};

}  // namespace

absl::StatusOr<RpcServer> StartRpcServer(
    int port, const std::string& token,
    const std::vector<grpc::Service*>& services) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  const auto credentials =
      grpc::experimental::LocalServerCredentials(LOCAL_TCP);
  credentials->SetAuthMetadataProcessor(std::make_shared<TokenCheck>(token));

  RpcServer started;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(LoopbackAddress(port), credentials, &started.port);
  // Otherwise two coordinators could share a port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kKeepaliveMs / 2);
  for (grpc::Service* service : services) builder.RegisterService(service);
  started.server = builder.BuildAndStart();
  if (started.server == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on port ", port, "; choose another --port, or 0"));
  }
  return started;
}

}  // namespace vla

#include "server/rpc/rpc_server.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/net/channel.h"
#include "common/net/version.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/auth_metadata_processor.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/support/server_interceptor.h"
#include "server/rpc/access.h"

namespace vla {
namespace {

namespace experimental = grpc::experimental;

// Stands before every service, so that a new one cannot forget to check.
class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  TokenCheck(const Tokens& tokens, RpcMetrics& metrics)
      : tokens_(tokens), metrics_(metrics) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata,
                       grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/,
                       OutputMetadata* /*response*/) override {
    const auto value = [&](const char* key) {
      const auto [found, end] = metadata.equal_range(key);
      return found == end
                 ? ""
                 : std::string_view(found->second.data(), found->second.size());
    };
    const absl::StatusOr<v1::Token> caller =
        Authenticate(tokens_, value(kAuthorizationKey));
    const std::string_view method = value(":path");
    absl::Status status = caller.status();
    // Before the role, to which a later release's new calls are closed.
    if (status.ok() && method != kGetVersionMethod) {
      status = CheckAnnouncedVersion(
          method.starts_with("/vla.v1.WorkerService/") ? "worker" : "client",
          value);
    }
    if (status.ok()) status = MayCall(*caller, method);
    if (!status.ok()) metrics_.CountRefusal();
    return ToGrpc(status);
  }

 private:
  const Tokens& tokens_;
  RpcMetrics& metrics_;
};

class CallTimer final : public experimental::Interceptor {
 public:
  CallTimer(std::string method, RpcMetrics& metrics)
      : method_(std::move(method)), metrics_(metrics) {}

  void Intercept(experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            experimental::InterceptionHookPoints::PRE_SEND_STATUS)) {
      metrics_.CountCall(
          method_,
          absl::StatusCodeToString(FromGrpc(batch->GetSendStatus()).code()),
          absl::ToDoubleSeconds(absl::Now() - start_));
    }
    batch->Proceed();
  }

 private:
  std::string method_;
  RpcMetrics& metrics_;
  absl::Time start_ = absl::Now();
};

class CallTimers final
    : public experimental::ServerInterceptorFactoryInterface {
 public:
  explicit CallTimers(RpcMetrics& metrics) : metrics_(metrics) {}

  experimental::Interceptor* CreateServerInterceptor(
      experimental::ServerRpcInfo* call) override {
    // A caller can make up any method's name.
    const std::string name = absl::StrReplaceAll(
        absl::StripPrefix(call->method(), "/"), {{"/", "."}});
    const auto* method =
        google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
            name);
    return new CallTimer(method ? std::string(method->name()) : "other",
                         metrics_);
  }

 private:
  RpcMetrics& metrics_;
};

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(
    const RpcListener& listener) {
  if (!listener.certificate)
    return experimental::LocalServerCredentials(LOCAL_TCP);
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back(
      {listener.certificate->key, listener.certificate->certificate});
  return grpc::SslServerCredentials(options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<grpc::Server>> StartRpcServer(
    std::vector<RpcListener>& listeners, const Tokens& tokens,
    RpcMetrics& metrics, const std::vector<grpc::Service*>& services) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  std::vector<std::string> addresses;
  for (RpcListener& listener : listeners) {
    const auto credentials = CredentialsFor(listener);
    credentials->SetAuthMetadataProcessor(
        std::make_shared<TokenCheck>(tokens, metrics));
    builder.AddListeningPort(
        addresses.emplace_back(absl::StrCat(listener.host, ":", listener.port)),
        credentials, &listener.port);
  }
  std::vector<std::unique_ptr<experimental::ServerInterceptorFactoryInterface>>
      interceptors;
  interceptors.push_back(std::make_unique<CallTimers>(metrics));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));
  // Otherwise two coordinators could share a port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  builder.AddChannelArgument(kPingTimeoutArgument, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kKeepaliveMs / 2);
  for (grpc::Service* service : services) builder.RegisterService(service);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server != nullptr) return server;
  return absl::UnavailableError(absl::StrCat("cannot listen on ",
                                             absl::StrJoin(addresses, " and "),
                                             "; choose another --port, or 0"));
}

}  // namespace vla

// vla-server, the coordinator. `vlactl up` starts it.
#include <chrono>
#include <csignal>
#include <iostream>
#include <optional>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/log/absl_log.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/time/clock.h"
#include "common/base/file_lock.h"
#include "common/base/process.h"
#include "common/base/proto_json.h"
#include "common/net/home.h"
#include "server/metrics/metrics.h"
#include "server/rpc/client_service.h"
#include "server/rpc/rpc_server.h"
#include "server/rpc/worker_service.h"
#include "server/web/http_server.h"

ABSL_FLAG(std::optional<uint16_t>, port, std::nullopt,
          "For gRPC; 0 gives a free one. Default: the last one used.");
ABSL_FLAG(std::optional<uint16_t>, http_port, std::nullopt,
          "For /metrics and /healthz, likewise.");

namespace vla {
namespace {

constexpr int kDefaultPort = 7450;
constexpr int kDefaultHttpPort = 7451;

// A port that was asked for must be had. The usual one is only preferred.
template <typename Start>
auto Listen(std::optional<uint16_t> asked, int usual, Start start) {
  auto started = start(asked.value_or(usual));
  if (!started.ok() && !asked) started = start(0);
  return started;
}

absl::Status Serve(const Home& home) {
  const sigset_t stop_signals = BlockSignals({SIGINT, SIGTERM});
  std::signal(SIGPIPE, SIG_IGN);
  // Each worker takes a descriptor, and the usual limit is 1,024.
  RaiseDescriptorLimit();
  VLA_RETURN_IF_ERROR(home.Create());
  VLA_ASSIGN_OR_RETURN(
      const FileLock lock,
      WithContext(FileLock::TryAcquire(home.server_lock()),
                  "cannot be the only coordinator of this state folder"));
  VLA_ASSIGN_OR_RETURN(const std::string token, home.EnsureToken());

  VLA_ASSIGN_OR_RETURN(Store store, Store::Open(home.database()));
  VLA_ASSIGN_OR_RETURN(Snapshot snapshot, store.Load());
  VLA_ASSIGN_OR_RETURN(const auto history, History::Open(home.database()));
  Driver driver(std::move(store), std::move(snapshot));
  VLA_ASSIGN_OR_RETURN(const auto tokens,
                       Tokens::Open(home.tokens_file(), token));
  ClientService::Settings settings = {home.default_output_dir()};
  ClientService clients(driver, *history, *tokens, settings);
  WorkerService workers(driver, *tokens);
  RpcMetrics calls;

  std::vector<RpcListener> listeners = {{"127.0.0.1", 0}};
  if (Exists(home.sharing_file())) {
    v1::Sharing sharing;
    VLA_RETURN_IF_ERROR(ReadJsonFile(home.sharing_file(), sharing));
    VLA_ASSIGN_OR_RETURN(const Certificate certificate,
                         EnsureCertificate(home));
    listeners.push_back({sharing.listen(), sharing.port(), certificate});
    settings.server = absl::StrCat(sharing.host(), ":", sharing.port());
    settings.certificate = certificate.certificate;
  }

  v1::ServerPorts ports;
  if (!ReadJsonFile(home.ports_file(), ports).ok()) {
    ports.set_port(kDefaultPort);
    ports.set_http_port(kDefaultHttpPort);
  }
  const auto start_http = [&](int port) {
    return HttpServer::Start(port, [&] {
      return driver.Read([](const Coordinator& core) {
        return RenderMetrics(core, absl::ToUnixMillis(absl::Now()));
      }) + calls.Render();
    });
  };
  VLA_ASSIGN_OR_RETURN(const auto http, Listen(absl::GetFlag(FLAGS_http_port),
                                               ports.http_port(), start_http));
  const auto start_rpc = [&](int port) {
    std::vector<RpcListener> bound = listeners;
    bound[0].port = port;
    auto server = StartRpcServer(bound, *tokens, calls, {&clients, &workers});
    ports.set_port(bound[0].port);
    return server;
  };
  VLA_ASSIGN_OR_RETURN(const auto rpc, Listen(absl::GetFlag(FLAGS_port),
                                              ports.port(), start_rpc));
  ports.set_http_port(http->port());
  absl::Status status = WriteJsonFile(home.ports_file(), ports);

  if (status.ok()) {
    ABSL_LOG(INFO) << "listening on " << LoopbackAddress(ports.port())
                   << (settings.server.empty()
                           ? ""
                           : ", with TLS on " + settings.server)
                   << ", HTTP on port " << http->port();
    std::cout << "ready\n" << std::flush;  // `vlactl up` waits for this.
    int signal = 0;
    sigwait(&stop_signals, &signal);
    ABSL_LOG(INFO) << "stopping";
  }
  // Streams never end by themselves, so waiting would gain nothing.
  rpc->Shutdown(std::chrono::system_clock::now());
  return status;
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("The coordinator of the cluster in VLA_HOME.");
  absl::ParseCommandLine(argc, argv);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  const absl::Status status = vla::Serve(vla::Home::FromEnvironment());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

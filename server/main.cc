// vla-server, the coordinator. `vlactl up` starts it.
#include <chrono>
#include <csignal>
#include <functional>
#include <iostream>
#include <optional>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/flags/usage.h"
#include "absl/log/absl_log.h"
#include "absl/time/clock.h"
#include "common/base/file_lock.h"
#include "common/base/process.h"
#include "common/base/proto_json.h"
#include "common/net/daemon_flags.h"
#include "common/net/home.h"
#include "common/net/version.h"
#include "common/slurm/pool_file.h"
#include "server/managed.h"
#include "server/metrics/metrics.h"
#include "server/rpc/client_service.h"
#include "server/rpc/rpc_server.h"
#include "server/rpc/secrets.h"
#include "server/rpc/worker_service.h"
#include "server/slurm/pool_keeper.h"
#include "server/web/http_server.h"
#include "server/web/page_address.h"
#include "server/web/site.h"

ABSL_FLAG(std::optional<uint16_t>, port, std::nullopt,
          "For gRPC; 0 gives a free one. Default: the last one used.");
ABSL_FLAG(std::optional<uint16_t>, http_port, std::nullopt,
          "For the web page, /metrics and /healthz, likewise.");
ABSL_FLAG(std::string, http_listen, "127.0.0.1",
          "The IP address that this port is bound to. It has no TLS.");
ABSL_FLAG(std::string, http_url, "",
          "The page's address for users, if it is behind a proxy or has "
          "another name than this machine.");
ABSL_FLAG(bool, managed, false,
          "For a service manager: vlactl then starts and stops nothing in this "
          "state folder.");
ABSL_FLAG(std::string, share, "",
          "With --managed, the HOST:PORT at which others reach it, with TLS.");
ABSL_FLAG(std::string, share_listen, "0.0.0.0",
          "The address that the port of --share is bound to.");
ABSL_FLAG(std::string, secrets, "",
          "With --share, a folder from --make_secrets, whose certificate it "
          "shows and whose tokens it admits.");
ABSL_FLAG(std::string, make_secrets, "",
          "Only makes this folder, with a certificate and an admin's, a "
          "viewer's and a worker's token.");
ABSL_FLAG(std::string, output_dir, "",
          "For jobs that name none. Default: jobs/ in the state folder.");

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

absl::Status CheckManagerFlags() {
  const bool shares = !absl::GetFlag(FLAGS_share).empty();
  // `vlactl up` would start it again without them.
  if (shares && !absl::GetFlag(FLAGS_managed)) {
    return absl::InvalidArgumentError(
        "--share and --secrets need --managed; otherwise use `vlactl share`");
  }
  if (!shares && !absl::GetFlag(FLAGS_secrets).empty())
    return absl::InvalidArgumentError("--secrets needs --share HOST:PORT");
  if (const std::string folder = absl::GetFlag(FLAGS_output_dir);
      !folder.empty() && !folder.starts_with('/')) {
    return absl::InvalidArgumentError(
        "--output_dir must be an absolute path, the same on every worker");
  }
  return absl::OkStatus();
}

// `keeper` may be null. SIGINT and SIGTERM cut short the wait for it.
void AwaitStop(const sigset_t& signals, PoolKeeper* keeper) {
  int signal = 0;
  sigwait(&signals, &signal);
  if (signal != kGiveBackSignal || keeper == nullptr) return;
  keeper->Close();
  const timespec interval = absl::ToTimespec(absl::Milliseconds(20));
  while (!keeper->closed() && signal != SIGINT && signal != SIGTERM)
    signal = sigtimedwait(&signals, nullptr, &interval);
}

absl::Status Serve(const Home& home) {
  VLA_RETURN_IF_ERROR(CheckManagerFlags());
  PageAddress page = {absl::GetFlag(FLAGS_http_listen),
                      absl::GetFlag(FLAGS_http_url)};
  VLA_RETURN_IF_ERROR(page.Check());
  const sigset_t stop_signals =
      BlockSignals({SIGINT, SIGTERM, kGiveBackSignal});
  std::signal(SIGPIPE, SIG_IGN);
  // Each worker takes a descriptor, and the usual limit is 1,024.
  RaiseDescriptorLimit();
  VLA_RETURN_IF_ERROR(home.Create());
  VLA_ASSIGN_OR_RETURN(
      const FileLock lock,
      WithContext(FileLock::TryAcquire(home.server_lock()),
                  "cannot be the only coordinator of this state folder"));
  if (absl::GetFlag(FLAGS_managed)) {
    VLA_RETURN_IF_ERROR(ManageHome(home, absl::GetFlag(FLAGS_share),
                                   absl::GetFlag(FLAGS_share_listen)));
  }
  VLA_ASSIGN_OR_RETURN(const std::string token, home.EnsureToken());

  VLA_ASSIGN_OR_RETURN(Store store, Store::Open(home.database()));
  VLA_ASSIGN_OR_RETURN(Snapshot snapshot, store.Load());
  VLA_ASSIGN_OR_RETURN(const auto history, History::Open(home.database()));
  VLA_ASSIGN_OR_RETURN(const auto pool, ReadSlurmPool(home));
  if (pool) snapshot.pool = MakeNodePool(*pool);
  Driver driver(std::move(store), std::move(snapshot));
  VLA_ASSIGN_OR_RETURN(const auto tokens,
                       Tokens::Open(home.tokens_file(), token));
  ClientService::Settings settings = {home.default_output_dir()};
  if (pool) settings.default_output_dir = pool->output_dir();
  if (const std::string folder = absl::GetFlag(FLAGS_output_dir);
      !folder.empty())
    settings.default_output_dir = AbsolutePath(folder, "/");
  settings.database = home.database();
  ClientService clients(driver, *history, *tokens, settings);
  WorkerService workers(driver, *tokens);
  RpcMetrics calls;

  std::vector<RpcListener> listeners = {{"127.0.0.1", 0}};
  if (Exists(home.sharing_file())) {
    v1::Sharing sharing;
    VLA_RETURN_IF_ERROR(ReadJsonFile(home.sharing_file(), sharing));
    const std::string secrets = absl::GetFlag(FLAGS_secrets);
    VLA_ASSIGN_OR_RETURN(const Certificate certificate,
                         secrets.empty() ? EnsureCertificate(home)
                                         : LoadSecrets(secrets, *tokens));
    listeners.push_back({sharing.listen(), sharing.port(), certificate});
    settings.server = absl::StrCat(sharing.host(), ":", sharing.port());
    settings.certificate = certificate.certificate;
  }

  v1::ServerPorts ports;
  if (!ReadJsonFile(home.ports_file(), ports).ok()) {
    ports.set_port(kDefaultPort);
    ports.set_http_port(kDefaultHttpPort);
  }
  VLA_ASSIGN_OR_RETURN(const auto series, SeriesReader::Open(home.database()));
  const PageData data(driver, *history, *series, [&] {
    v1::ListWorkersResponse listed;
    clients.ListWorkers(/*context=*/nullptr, /*request=*/nullptr, &listed);
    return listed;
  });
  page.shared_at = settings.server;
  const Site site(page.Names(), *tokens, data, [&] {
    return driver.Read([](const Coordinator& core) {
      return RenderMetrics(core, absl::ToUnixMillis(absl::Now()));
    }) + calls.Render();
  });
  const auto start_http = [&](int port) {
    return HttpServer::Start(page.listen, port,
                             std::bind_front(&Site::Answer, &site));
  };
  VLA_ASSIGN_OR_RETURN(const auto http, Listen(absl::GetFlag(FLAGS_http_port),
                                               ports.http_port(), start_http));
  settings.page_url = page.Url(http->port());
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
  const auto keeper = PoolKeeper::Start(
      home, pool, {settings.server, settings.certificate}, driver, *tokens);
  absl::Status status = WriteJsonFile(home.ports_file(), ports);
  status.Update(keeper.status());

  if (status.ok()) {
    ABSL_LOG(INFO) << "listening on " << LoopbackAddress(ports.port())
                   << (settings.server.empty()
                           ? ""
                           : ", with TLS on " + settings.server)
                   << ", HTTP on port " << http->port();
    std::cout << "ready\n" << std::flush;  // `vlactl up` waits for this.
    AwaitStop(stop_signals, keeper->get());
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
  absl::Status status =
      vla::ReadDaemonFlags("vla-server", std::span(argv, argc));
  if (status.ok()) {
    const std::string secrets = absl::GetFlag(FLAGS_make_secrets);
    status = secrets.empty() ? vla::Serve(vla::Home::FromEnvironment())
                             : vla::MakeSecrets(secrets);
  }
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

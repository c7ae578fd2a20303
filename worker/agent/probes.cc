#include "worker/agent/probes.h"

#include <sys/socket.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "httplib.h"

namespace vla {
namespace {

httplib::Server::Handler AnswerProbe(ProbeServer::Check check) {
  return [check = std::move(check)](const httplib::Request&,
                                    httplib::Response& response) {
    const absl::Status status = check();
    response.status = status.ok() ? 200 : 503;
    response.set_content(
        absl::StrCat(status.ok() ? "ok" : status.message(), "\n"),
        "text/plain");
  };
}

}  // namespace

absl::StatusOr<std::unique_ptr<ProbeServer>> ProbeServer::Start(
    const std::string& address, int port, Check healthy, Check ready) {
  auto server = std::make_unique<httplib::Server>();
  // In place of the default SO_REUSEPORT, which would hide a taken port.
  server->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  // So that no idle connection holds a thread, or holds up the worker's exit.
  server->set_keep_alive_max_count(1);
  server->set_keep_alive_timeout(1);
  server->set_read_timeout(1);
  server->set_payload_max_length(1024);
  server->Get("/healthz", AnswerProbe(std::move(healthy)));
  server->Get("/readyz", AnswerProbe(std::move(ready)));
  if (!server->bind_to_port(address, port)) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on port ", port, " of ", Quoted(address),
                     "; choose another --http_port or --http_listen"));
  }
  return std::make_unique<ProbeServer>(std::move(server));
}

ProbeServer::ProbeServer(std::unique_ptr<httplib::Server> bound)
    : server_(std::move(bound)),
      thread_([this] { server_->listen_after_bind(); }) {
  server_->wait_until_ready();
}

ProbeServer::~ProbeServer() {
  server_->stop();
  thread_.join();
}

}  // namespace vla

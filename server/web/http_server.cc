#include "server/web/http_server.h"

#include <sys/socket.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "httplib.h"

namespace vla {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    int port, std::function<std::string()> render_metrics) {
  auto server = std::make_unique<httplib::Server>();
  // In place of the default SO_REUSEPORT, which would hide a taken port.
  server->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server->set_payload_max_length(1024);
  server->Get("/healthz",
              [](const httplib::Request&, httplib::Response& response) {
                response.set_content("ok\n", "text/plain");
              });
  server->Get("/metrics", [render = std::move(render_metrics)](
                              const httplib::Request&,
                              httplib::Response& response) {
    response.set_content(render(), "text/plain; version=0.0.4; charset=utf-8");
  });

  const std::string host = "127.0.0.1";
  int bound = port;
  if (port == 0) {
    bound = server->bind_to_any_port(host);
  } else if (!server->bind_to_port(host, port)) {
    bound = -1;
  }
  if (bound < 0) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on port ", port, "; choose another --http-port, or 0"));
  }
  return std::make_unique<HttpServer>(std::move(server), bound);
}

HttpServer::HttpServer(std::unique_ptr<httplib::Server> bound, int port)
    : server_(std::move(bound)),
      port_(port),
      thread_([this] { server_->listen_after_bind(); }) {
  server_->wait_until_ready();
}

HttpServer::~HttpServer() {
  server_->stop();
  thread_.join();
}

}  // namespace vla

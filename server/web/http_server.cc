#include "server/web/http_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/net/address.h"
#include "httplib.h"

namespace vla {
namespace {

// An open connection holds a thread, and a browser opens six.
constexpr size_t kHttpThreads = 4;
constexpr size_t kMaxHttpThreads = 128;
constexpr size_t kMaxWaitingConnections = 256;
constexpr size_t kFilePartBytes = 1 << 16;

constexpr char kContentPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action "
    "'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'";

HttpRequest Translate(const httplib::Request& request) {
  return {.path = request.path,
          .parameters = {request.params.begin(), request.params.end()},
          .host = request.get_header_value("Host"),
          .authorization = request.get_header_value("Authorization"),
          .from_this_machine = IsLoopback(request.remote_addr) &&
                               !request.has_header("Forwarded") &&
                               !request.has_header("X-Forwarded-For")};
}

void Translate(HttpResponse answer, httplib::Response& response) {
  // Left alone, it becomes 206 for a range.
  if (answer.status != 200) response.status = answer.status;
  if (answer.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  const std::string type(answer.type);
  if (answer.file_bytes == 0) {
    response.set_content(std::move(answer.body), type);
    return;
  }
  response.set_header("Accept-Ranges", "bytes");
  response.set_content_provider(
      answer.file_bytes, type,
      [file = answer.file](size_t offset, size_t length,
                           httplib::DataSink& sink) {
        std::string part(std::min(length, kFilePartBytes), '\0');
        const ssize_t count = pread(file->get(), part.data(), part.size(),
                                    static_cast<off_t>(offset));
        return count > 0 && sink.write(part.data(), count);
      });
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const std::string& address, int port, Handler handler) {
  auto server = std::make_unique<httplib::Server>();
  // In place of the default SO_REUSEPORT, which would hide a taken port.
  server->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server->new_task_queue = [] {
    return new httplib::ThreadPool(kHttpThreads, kMaxHttpThreads,
                                   kMaxWaitingConnections);
  };
  server->set_tcp_nodelay(true);
  server->set_keep_alive_timeout(1);
  server->set_payload_max_length(1024);
  server->set_default_headers({{"Cache-Control", "no-store"},
                               {"Content-Security-Policy", kContentPolicy},
                               {"Cross-Origin-Resource-Policy", "same-origin"},
                               {"Referrer-Policy", "no-referrer"},
                               {"X-Content-Type-Options", "nosniff"}});
  server->set_pre_routing_handler([handler = std::move(handler)](
                                      const httplib::Request& request,
                                      httplib::Response& response) {
    if (request.method == "GET" || request.method == "HEAD") {
      Translate(handler(Translate(request)), response);
    } else {
      response.set_header("Allow", "GET, HEAD");
      Translate({.status = 405, .body = "this port only reads\n"}, response);
    }
    return httplib::Server::HandlerResponse::Handled;
  });

  int bound = port;
  if (port == 0) {
    bound = server->bind_to_any_port(address);
  } else if (!server->bind_to_port(address, port)) {
    bound = -1;
  }
  if (bound < 0) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on port ", port, " of ", address,
        port == 0 ? "; give --http_listen an address of this machine"
                  : "; choose another --http-port, or 0"));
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

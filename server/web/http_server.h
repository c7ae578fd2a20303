#ifndef VLA_SERVER_WEB_HTTP_SERVER_H_
#define VLA_SERVER_WEB_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace vla {

// Serves /metrics and /healthz on loopback until it is destroyed.
class HttpServer {
 public:
  // Port 0 gives a free one. Unavailable if the port is taken.
  // `render_metrics` is called from several threads.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      int port, std::function<std::string()> render_metrics);
  HttpServer(std::unique_ptr<httplib::Server> bound, int port);
  ~HttpServer();

  int port() const { return port_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  int port_;
  std::thread thread_;
};

}  // namespace vla

#endif  // VLA_SERVER_WEB_HTTP_SERVER_H_

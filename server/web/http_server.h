#ifndef VLA_SERVER_WEB_HTTP_SERVER_H_
#define VLA_SERVER_WEB_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/web/http.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace vla {

// Answers GET and HEAD, with ranges, until it is destroyed. Every answer tells
// browsers to load nothing from elsewhere, and to make no text into markup.
class HttpServer {
 public:
  // Called from several threads.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // Port 0 gives a free one. Unavailable if the port is taken.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const std::string& address, int port, Handler handler);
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

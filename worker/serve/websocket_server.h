#ifndef VLA_WORKER_SERVE_WEBSOCKET_SERVER_H_
#define VLA_WORKER_SERVE_WEBSOCKET_SERVER_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace vla {

// Greets each client, and then answers each of its binary messages with one.
//
// Answers are worked out one at a time, on a thread of their own, so a slow one
// holds up no handshake, ping or /healthz. An error goes to its client as text,
// and ends that connection alone. It is also written to standard error.
class WebSocketServer {
 public:
  static constexpr size_t kMaxMessageBytes = 64 << 20;
  static constexpr int kMaxConnections = 128;

  struct Options {
    std::string host = "127.0.0.1";
    // 0 gives a free one.
    int port = 0;
    // If set, clients must send "Authorization: Api-Key KEY". Any address but
    // loopback needs one.
    std::string api_key = {};
    std::string greeting = {};
    // Each connection gets a copy of its own. It must not throw.
    std::function<absl::StatusOr<std::string>(std::string_view)> conversation =
        {};
  };

  static absl::StatusOr<std::unique_ptr<WebSocketServer>> Start(
      Options options);
  // Drops the connections, and waits for the answer that is being worked out.
  virtual ~WebSocketServer() = default;

  virtual int port() const = 0;
  // "ws://HOST:PORT".
  virtual std::string url() const = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_SERVE_WEBSOCKET_SERVER_H_

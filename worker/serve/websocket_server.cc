#include "worker/serve/websocket_server.h"

#include <array>
#include <atomic>
#include <chrono>
#include <iostream>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "boost/asio/ip/tcp.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/thread_pool.hpp"
#include "boost/beast/core.hpp"
#include "boost/beast/http.hpp"
#include "boost/beast/websocket.hpp"
#include "common/base/secret.h"
#include "common/base/text.h"

namespace vla {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
namespace websocket = beast::websocket;
using asio::ip::tcp;

constexpr std::chrono::seconds kRequestTimeout(10);

// What connections share. The order lets each part outlive those that use it.
struct Service {
  WebSocketServer::Options options;
  std::atomic<int> connections = 0;
  asio::io_context network{1};
  asio::thread_pool answering{1};
};

// Runs on the network's thread, but for the conversation.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Service& service, tcp::socket socket)
      : service_(service), stream_(std::move(socket)) {
    ++service_.connections;
  }
  ~Connection() { --service_.connections; }

  void Start() {
    stream_.next_layer().expires_after(kRequestTimeout);
    http::async_read(stream_.next_layer(), request_bytes_, request_,
                     Then(&Connection::OnRequest));
  }

 private:
  // A handler that goes on with `next`, unless the connection has broken.
  struct Continuation {
    void operator()(beast::error_code error, size_t bytes = 0) const {
      if (error) {
        self->over_ = true;
      } else {
        (self.get()->*next)(bytes);
      }
    }

    std::shared_ptr<Connection> self;
    void (Connection::*next)(size_t);
  };
  struct Failure {
    websocket::close_code code;
    std::string reason;
  };

  Continuation Then(void (Connection::*next)(size_t)) {
    return {shared_from_this(), next};
  }

  void OnRequest(size_t) {
    const std::string& key = service_.options.api_key;
    if (!websocket::is_upgrade(request_)) {
      const bool health = request_.target() == "/healthz";
      Respond(health ? http::status::ok : http::status::upgrade_required,
              health
                  ? "OK"
                  : "This is a policy server. Connect to it with a WebSocket.");
    } else if (!key.empty() && !SameSecret(request_[http::field::authorization],
                                           "Api-Key " + key)) {
      Respond(http::status::unauthorized,
              "Send the header \"Authorization: Api-Key KEY\".");
    } else if (service_.connections > WebSocketServer::kMaxConnections) {
      Respond(http::status::service_unavailable,
              "There are too many connections.");
    } else {
      stream_.next_layer().expires_never();
      stream_.set_option(
          websocket::stream_base::timeout::suggested(beast::role_type::server));
      // Beast's own limit would close the connection without a reason.
      stream_.read_message_max(0);
      stream_.auto_fragment(false);
      stream_.async_accept(request_, Then(&Connection::OnAccepted));
    }
  }

  void Respond(http::status status, std::string_view text) {
    response_ = {status, request_.version(), absl::StrCat(text, "\n")};
    response_.set(http::field::content_type, "text/plain");
    response_.keep_alive(false);
    response_.prepare_payload();
    http::async_write(stream_.next_layer(), response_,
                      Then(&Connection::OnDone));
  }

  void OnAccepted(size_t) {
    conversation_ = service_.options.conversation;
    Send(service_.options.greeting);
    Advance();
  }

  // A read stays open during an answer, since that is what answers pings.
  void Advance() {
    if (over_) return;
    if (!busy_ && waiting_) {
      Answer(*std::exchange(waiting_, std::nullopt));
    } else if (!busy_ && failure_) {
      Fail();
    }
    if (!waiting_ && !failure_ && !std::exchange(reading_, true)) {
      stream_.async_read_some(asio::buffer(block_), Then(&Connection::OnRead));
    }
  }

  void OnRead(size_t bytes) {
    reading_ = false;
    if (failure_) return;
    incoming_.append(block_.data(), bytes);
    if (stream_.got_text()) {
      failure_ = {websocket::close_code::internal_error,
                  "the message is text; send MessagePack in a binary one"};
    } else if (incoming_.size() > WebSocketServer::kMaxMessageBytes) {
      failure_ = {websocket::close_code::too_big,
                  absl::StrCat("the message is over the limit of ",
                               WebSocketServer::kMaxMessageBytes >> 20,
                               " MiB; send smaller pictures")};
    } else if (stream_.is_message_done()) {
      waiting_ = std::exchange(incoming_, {});
    }
    Advance();
  }

  void Answer(std::string message) {
    busy_ = true;
    asio::post(service_.answering, [self = shared_from_this(),
                                    message = std::move(message)]() mutable {
      if (self->over_) return;
      absl::StatusOr<std::string> answer = self->conversation_(message);
      asio::io_context& network = self->service_.network;
      asio::post(network, [self = std::move(self), answer = std::move(answer)] {
        self->OnAnswer(answer);
      });
    });
  }

  void OnAnswer(const absl::StatusOr<std::string>& answer) {
    if (over_) return;
    if (answer.ok()) {
      Send(*answer);
    } else {
      failure_ = {websocket::close_code::internal_error,
                  Printable(answer.status().message())};
      Fail();
    }
  }

  void Send(std::string message) {
    busy_ = true;
    outgoing_ = std::move(message);
    stream_.binary(true);
    stream_.async_write(asio::buffer(outgoing_), Then(&Connection::OnSent));
  }

  void OnSent(size_t) {
    busy_ = false;
    Advance();
  }

  void Fail() {
    over_ = true;
    std::cerr << "closing a connection: " + failure_->reason + "\n";
    stream_.text(true);
    stream_.async_write(asio::buffer(failure_->reason),
                        Then(&Connection::OnReasonSent));
  }

  void OnReasonSent(size_t) {
    // A closing frame has room for 123 bytes, which must be whole characters.
    const std::string& reason = failure_->reason;
    size_t size = std::min<size_t>(reason.size(), 123);
    while ((reason[size] & 0xC0) == 0x80) --size;
    stream_.async_close({failure_->code, reason.substr(0, size)},
                        Then(&Connection::OnDone));
  }

  void OnDone(size_t) { over_ = true; }

  Service& service_;
  websocket::stream<beast::tcp_stream, /*deflateSupported=*/false> stream_;
  beast::flat_buffer request_bytes_;
  http::request<http::empty_body> request_;
  http::response<http::string_body> response_;
  decltype(WebSocketServer::Options::conversation) conversation_;

  std::array<char, 64 << 10> block_ = {};
  std::string incoming_;
  // A whole message, which came while the one before was being answered.
  std::optional<std::string> waiting_;
  std::string outgoing_;
  std::optional<Failure> failure_;
  bool reading_ = false;
  // An answer is being worked out or sent.
  bool busy_ = false;
  std::atomic<bool> over_ = false;
};

class BeastServer final : public WebSocketServer {
 public:
  explicit BeastServer(Options options)
      : service_{std::move(options)}, acceptor_(service_.network) {}

  ~BeastServer() override {
    service_.network.stop();
    service_.answering.stop();
    service_.answering.join();
  }

  // Throws what Asio does.
  absl::Status Listen() {
    const Options& options = service_.options;
    address_ = tcp::resolver(service_.network)
                   .resolve(options.host, absl::StrCat(options.port))
                   .begin()
                   ->endpoint();
    if (!address_.address().is_loopback() && options.api_key.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "other machines can reach ", options.host,
          ", so the server needs a key. Set VLA_API_KEY, or give --key-file."));
    }
    acceptor_ = tcp::acceptor(service_.network, address_);
    address_ = acceptor_.local_endpoint();
    Accept();
    thread_ = std::jthread([this] { service_.network.run(); });
    return absl::OkStatus();
  }

  int port() const override { return address_.port(); }
  std::string url() const override {
    const std::string host = address_.address().to_string();
    return absl::StrCat("ws://",
                        address_.address().is_v6() ? "[" + host + "]" : host,
                        ":", port());
  }

 private:
  void Accept() {
    acceptor_.async_accept([this](beast::error_code error, tcp::socket socket) {
      // Past the limit a client is told so, and far past it not even that.
      if (!error && service_.connections < 4 * kMaxConnections) {
        std::ignore = socket.set_option(tcp::no_delay(true), error);
        std::make_shared<Connection>(service_, std::move(socket))->Start();
      }
      Accept();
    });
  }

  Service service_;
  tcp::acceptor acceptor_;
  tcp::endpoint address_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WebSocketServer>> WebSocketServer::Start(
    Options options) {
  const std::string address = absl::StrCat(options.host, ":", options.port);
  auto server = std::make_unique<BeastServer>(std::move(options));
  try {
    if (absl::Status status = server->Listen(); !status.ok()) return status;
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address, ": ", error.code().message(),
                     ". Choose another --host or --port."));
  }
  return server;
}

}  // namespace vla

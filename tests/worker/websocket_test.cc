#include <atomic>
#include <memory>

#include "httplib.h"
#include "tests/support/testing.h"
#include "worker/serve/websocket_server.h"

namespace vla::test {
namespace {

using Client = httplib::ws::WebSocketClient;

// Answers with the number of the message, as its connection counts.
class WebSocketTest : public ::testing::Test {
 protected:
  void Start(const std::string& key = "") {
    server_ = Must(WebSocketServer::Start(
        {.api_key = key,
         .greeting = "hello",
         .conversation = [this, count = 0](std::string_view message) mutable
             -> absl::StatusOr<std::string> {
           if (message == "bad")
             return absl::InvalidArgumentError("that is bad");
           if (message == "slow") {
             thinking_ = true;
             WaitUntil("the test lets go", [&] { return !thinking_; });
           }
           return absl::StrCat(++count);
         }}));
  }

  // Null if it is refused.
  std::unique_ptr<Client> Connect(const httplib::Headers& headers = {}) {
    auto client = std::make_unique<Client>(server_->url() + "/", headers);
    if (!client->connect()) return nullptr;
    EXPECT_EQ(Read(*client), "hello");
    return client;
  }

  static std::string Read(Client& client) {
    std::string message;
    const httplib::ws::ReadResult kind = client.read(message);
    if (kind == httplib::ws::Fail) return "closed";
    return kind == httplib::ws::Text ? "text: " + message : message;
  }

  static std::string Ask(Client& client, const std::string& message) {
    client.send(message.data(), message.size());
    return Read(client);
  }

  std::atomic<bool> thinking_ = false;
  std::unique_ptr<WebSocketServer> server_;
};

TEST_F(WebSocketTest, ASlowAnswerHoldsUpNoHandshake) {
  Start();
  const auto first = Connect();
  first->send("slow", 4);
  WaitUntil("the answer has begun", [&] { return thinking_.load(); });
  const auto second = Connect();
  EXPECT_EQ(
      httplib::Client("127.0.0.1", server_->port()).Get("/healthz")->status,
      200);
  thinking_ = false;
  EXPECT_EQ(Read(*first), "1");
  EXPECT_EQ(Ask(*first, "x"), "2");
  EXPECT_EQ(Ask(*second, "x"), "1");
}

TEST_F(WebSocketTest, ABadMessageEndsItsOwnConnectionWithTheReason) {
  Start();
  const auto bystander = Connect();
  const auto bad = Connect();
  EXPECT_EQ(Ask(*bad, "bad"), "text: that is bad");
  EXPECT_EQ(Read(*bad), "closed");
  const auto text = Connect();
  text->send(std::string("{}"));
  EXPECT_THAT(Read(*text), HasSubstr("the message is text"));
  EXPECT_EQ(Ask(*bystander, "x"), "1");
}

TEST_F(WebSocketTest, ChecksTheKey) {
  Start("secret");
  EXPECT_EQ(Connect(), nullptr);
  EXPECT_EQ(Connect({{"Authorization", "Api-Key secreT"}}), nullptr);
  EXPECT_NE(Connect({{"Authorization", "Api-Key secret"}}), nullptr);
}

TEST_F(WebSocketTest, NeedsAKeyBeyondLoopback) {
  EXPECT_THAT(ErrorOf(WebSocketServer::Start({.host = "0.0.0.0"})),
              HasSubstr("needs a key"));
  Start();
  EXPECT_THAT(ErrorOf(WebSocketServer::Start({.port = server_->port()})),
              HasSubstr("Choose another"));
}

}  // namespace
}  // namespace vla::test

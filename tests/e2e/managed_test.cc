// The coordinator and workers as a service manager runs them.
#include <memory>

#include "absl/strings/str_replace.h"
#include "httplib.h"
#include "tests/support/cluster.h"

namespace vla::test {
namespace {

class ManagedTest : public ClusterTest {
 protected:
  void SetUp() override { ASSERT_EQ(Make(secrets_).code, 0); }

  void TearDown() override {
    fs::remove(home() / "managed");
    ClusterTest::TearDown();
  }

  Outcome Make(const fs::path& folder) {
    return Background(CommandFor("vla-server", {"--make_secrets", folder}))
        .Finish();
  }

  Command ServerCommand(Arguments flags = {}) {
    flags.insert(flags.begin(),
                 {"--managed", "--secrets", secrets_, "--share", address_,
                  "--share_listen=127.0.0.1", "--port=0", "--http_port=0"});
    return CommandFor("vla-server", flags);
  }

  std::unique_ptr<Background> StartServer(const Arguments& flags = {}) {
    auto server = std::make_unique<Background>(ServerCommand(flags));
    WaitUntil("it listens", [&] { return server->out() == "ready\n"; });
    return server;
  }

  std::string Refusal(const Arguments& flags = {}) {
    const Outcome outcome = Background(ServerCommand(flags)).Finish();
    EXPECT_EQ(outcome.code, 1);
    return outcome.err;
  }

  Command WithToken(const fs::path& file, const std::string& program,
                    Arguments arguments) {
    arguments.push_back("--server=" + address_);
    Command command = CommandFor(program, arguments);
    command.environment["VLA_HOME"] = dir_ / "elsewhere";
    command.environment["VLA_TOKEN_FILE"] = file;
    return command;
  }

  Outcome As(const std::string& role, const Arguments& arguments) {
    return Background(
               WithToken(secrets_ / (role + ".token"), "vlactl", arguments))
        .Finish();
  }

  const fs::path secrets_ = dir_ / "secrets";
  const std::string address_ = absl::StrCat("127.0.0.1:", FreePort());
};

TEST_F(ManagedTest, TrainsWithSecretsThatWereMadeBeforeItsFirstStart) {
  EXPECT_EQ(fs::status(secrets_).permissions(), fs::perms::owner_all);
  const int port = FreePort();
  const auto probe = [&](const std::string& path) {
    const auto answer = httplib::Client("127.0.0.1", port).Get(path);
    return answer ? answer->status : 0;
  };
  const Command worker_command =
      WithToken(secrets_ / "worker.token", "vla-worker",
                {"--name=pod", absl::StrCat("--http_port=", port)});
  const Background worker(worker_command);
  WaitUntil("it is alive", [&] { return probe("/healthz") == 200; });
  EXPECT_EQ(probe("/readyz"), 503);
  EXPECT_THAT(Background(worker_command).Finish().err,
              HasSubstr("another --http_port"));

  auto server = StartServer({"--output_dir", dir_ / "shared"});
  WaitUntil("it is ready", [&] { return probe("/readyz") == 200; });
  EXPECT_THAT(LastCheckpoint(Train()).string(),
              HasSubstr((dir_ / "shared").string()));
  EXPECT_EQ(Ask({"workers"}).size(), 1);
  EXPECT_FALSE(Exists(home() / "key.pem"));

  server.reset();
  WaitUntil("it is not ready", [&] { return probe("/readyz") == 503; });
  EXPECT_EQ(probe("/healthz"), 200);
}

TEST_F(ManagedTest, VlactlStartsAndStopsNothing) {
  auto server = StartServer();
  for (const Arguments& arguments :
       std::vector<Arguments>{{"up"}, {"down"}, {"share", "--undo"}}) {
    EXPECT_THAT(Run(arguments).err, HasSubstr("service manager"));
  }
  Submit();
  EXPECT_EQ(Ask({"workers"}).size(), 0);

  // Not between two of its runs either.
  server.reset();
  EXPECT_THAT(Run({"submit", JobFile()}).err, HasSubstr("service manager"));
  fs::remove(home() / "managed");
  Up();
  EXPECT_EQ(Ask({"jobs"}).size(), 1);
}

TEST_F(ManagedTest, ATokenHasItsFilesRoleAndGoesWithItsFile) {
  // As an editor on Windows leaves them.
  for (const char* name : {"admin.token", "certificate.pem", "key.pem"}) {
    Write(secrets_ / name,
          "\xEF\xBB\xBF" +
              absl::StrReplaceAll(Contents(secrets_ / name), {{"\n", "\r\n"}}));
  }
  auto server = StartServer();
  EXPECT_EQ(As("viewer", {"jobs"}).code, 0);
  EXPECT_THAT(As("viewer", {"tokens"}).err, HasSubstr("role viewer"));
  EXPECT_THAT(As("worker", {"jobs"}).err, HasSubstr("role worker"));
  EXPECT_THAT(As("admin", {"tokens"}).out, HasSubstr("viewer"));
  EXPECT_THAT(As("admin", {"token", "revoke", "viewer"}).err,
              HasSubstr("--secrets"));
  EXPECT_THAT(As("admin", {"token", "create", "Viewer"}).err,
              HasSubstr("another name"));
  const Json made =
      Json::parse(As("admin", {"token", "create", "user", "--json"}).out);
  EXPECT_EQ(made["server"], address_);
  Write(secrets_ / "user.token", made["token"].get<std::string>());

  server.reset();
  fs::rename(secrets_ / "viewer.token", secrets_ / "former.token");
  server = StartServer();
  EXPECT_EQ(As("former", {"jobs"}).code, 1);
  EXPECT_EQ(As("user", {"jobs"}).code, 0);

  Ask({"token", "create", "viewer"});
  server.reset();
  fs::rename(secrets_ / "former.token", secrets_ / "viewer.token");
  EXPECT_THAT(Refusal(), HasSubstr("viewer.token: there is a token named"));
}

TEST_F(ManagedTest, RefusesFlagsAndSecretsThatCannotWork) {
  for (const char* share : {"host", "host:0", ":7452", "a b:7452", "h:70000"})
    EXPECT_THAT(Refusal({"--share", share}), HasSubstr("HOST:PORT"));
  EXPECT_THAT(Refusal({"--share_listen=h:1"}), HasSubstr("without a port"));
  EXPECT_THAT(Refusal({"--nomanaged"}), HasSubstr("need --managed"));
  EXPECT_THAT(Refusal({"--output_dir=jobs"}), HasSubstr("absolute"));
  EXPECT_THAT(Refusal({"--secrets", dir_ / "none"}),
              HasSubstr("none/certificate.pem"));
  EXPECT_THAT(Make(secrets_).err, HasSubstr("never replaced"));

  const fs::path other = dir_ / "other";
  ASSERT_EQ(Make(other / "").code, 0);
  Write(secrets_ / "worker.token", Contents(secrets_ / "admin.token"));
  EXPECT_THAT(Refusal(), HasSubstr("same secret"));
  for (const std::string& text : {std::string("short"), std::string(),
                                  Contents(other / "worker.token")}) {
    Write(secrets_ / "worker.token", text);
    EXPECT_THAT(Refusal(), HasSubstr("worker.token is not a whole token"));
  }
  Write(secrets_ / "key.pem", Contents(other / "key.pem"));
  EXPECT_THAT(Refusal(), HasSubstr("key.pem is not the key"));
}

}  // namespace
}  // namespace vla::test

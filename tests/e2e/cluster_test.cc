#include "tests/support/cluster.h"

#include <list>

#include "common/net/channel.h"
#include "common/net/home.h"
#include "grpcpp/impl/client_unary_call.h"
#include "httplib.h"
#include "proto/coordinator.grpc.pb.h"
#include "proto/worker.grpc.pb.h"

namespace vla::test {
namespace {

using ::testing::ContainsRegex;

std::string PortOf(const std::string& address) {
  return address.substr(address.rfind(':') + 1);
}

// Calls any method with an empty request.
grpc::StatusCode Knock(const std::string& address, const std::string& method,
                       const std::optional<std::string>& token) {
  grpc::ClientContext context;
  if (token) Authorize(context, *token);
  v1::JobRequest message;
  return grpc::internal::BlockingUnaryCall<v1::JobRequest, v1::JobRequest,
                                           grpc::protobuf::MessageLite,
                                           grpc::protobuf::MessageLite>(
             OpenChannel({address, ""}).get(),
             {method.c_str(), grpc::internal::RpcMethod::NORMAL_RPC}, &context,
             v1::JobRequest(), &message)
      .error_code();
}

TEST_F(ClusterTest, UpStartsWhatIsMissingAndDownLeavesNothing) {
  const Json first = Up(/*slots=*/3);
  EXPECT_EQ(Ask({"up"}), first);
  EXPECT_THAT(Run({"up", "--slots", "1"}).err,
              HasSubstr("run `vlactl down` first"));

  EXPECT_EQ(Ask({"down"})["stopped"], true);
  EXPECT_FALSE(IsRunning(first["server_pid"]));
  EXPECT_FALSE(IsRunning(first["worker_pid"]));
  EXPECT_EQ(Ask({"down"})["stopped"], false);

  const Json second = Ask({"up"});
  EXPECT_EQ(second["address"], first["address"]);
  EXPECT_EQ(second["http_url"], first["http_url"]);
  EXPECT_EQ(Ask({"workers"}).at(0)["slots"].size(), 3);
}

TEST_F(ClusterTest, SimultaneousUpsMakeOneCluster) {
  std::list<Background> ups;
  for (int i = 0; i < 4; ++i)
    ups.emplace_back(CommandFor("vlactl", {"up", "--json"}));
  for (Background& up : ups)
    EXPECT_EQ(Json::parse(up.Finish().out), Ask({"up"}));
  const Outcome second = Background(CommandFor("vla-server", {})).Finish();
  EXPECT_EQ(second.code, 1);
  EXPECT_THAT(second.err, HasSubstr("the only coordinator"));
}

TEST_F(ClusterTest, ATakenPortIsAnErrorOnlyIfItWasAskedFor) {
  const Json ours = Up();
  Ask({"down"});
  Command neighbour =
      CommandFor("vla-server", {"--port=" + PortOf(ours["address"]),
                                "--http_port=" + PortOf(ours["http_url"])});
  neighbour.environment["VLA_HOME"] = dir_ / "other";
  const Background other(neighbour);
  WaitUntil("the other cluster has our ports",
            [&] { return !other.out().empty(); });

  EXPECT_THAT(Run({"up", "--port", PortOf(ours["address"])}).err,
              HasSubstr("another --port"));
  EXPECT_THAT(Run({"up", "--http-port", PortOf(ours["http_url"])}).err,
              HasSubstr("another --http-port"));
  const Json moved = Ask({"up"});
  EXPECT_NE(moved["address"], ours["address"]);
  EXPECT_NE(moved["http_url"], ours["http_url"]);
}

TEST_F(ClusterTest, EveryRpcNeedsTheToken) {
  const std::string address = Up()["address"];
  const std::string token = Must(Home(home()).ReadToken());
  EXPECT_EQ(fs::status(home() / "token").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);

  const std::string health = "/grpc.health.v1.Health/Check";
  const std::string reflection =
      "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
  std::vector<std::string> methods = {health, reflection};
  for (const char* name : {"vla.v1.Coordinator", "vla.v1.WorkerService"}) {
    const auto& service =
        *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
            name);
    for (int i = 0; i < service.method_count(); ++i) {
      methods.push_back(
          absl::StrCat("/", name, "/", service.method(i)->name()));
    }
  }
  for (const std::string& method : methods) {
    EXPECT_EQ(Knock(address, method, std::nullopt), grpc::UNAUTHENTICATED)
        << method;
    EXPECT_EQ(Knock(address, method, token.substr(1) + "x"),
              grpc::UNAUTHENTICATED)
        << method;
  }
  EXPECT_EQ(Knock(address, health, token), grpc::OK);
  EXPECT_EQ(Knock(address, reflection, token), grpc::OK);
}

TEST_F(ClusterTest, AnotherHomeReachesItWithAddressAndToken) {
  Command command = CommandFor("vlactl", {"submit", JobFile(), "--watch"});
  command.environment["VLA_SERVER"] = Up()["address"];
  command.environment["VLA_HOME"] = dir_ / "elsewhere";
  EXPECT_THAT(Background(command).Finish().err, HasSubstr("VLA_TOKEN"));
  command.environment["VLA_TOKEN"] = Contents(home() / "token");
  EXPECT_EQ(Background(command).Finish().code, 0);
  EXPECT_FALSE(Exists(dir_ / "elsewhere"));
}

TEST_F(ClusterTest, ServesHealthAndMetrics) {
  httplib::Client http(Up()["http_url"].get<std::string>());
  EXPECT_EQ(http.Get("/healthz")->status, 200);
  EXPECT_EQ(http.Get("/state.db")->status, 404);
  const std::string job = Train();
  const std::string label = "\\{job_id=\"" + job + "\"\\} ";
  EXPECT_THAT(
      http.Get("/metrics")->body,
      AllOf(ContainsRegex("vla_job_step" + label + "8\n"),
            ContainsRegex("vla_job_loss" + label + "[0-9]"),
            ContainsRegex("vla_job_grad_norm" + label + "[0-9]"),
            ContainsRegex("vla_job_learning_rate" + label + "0.001\n")));
}

TEST_F(ClusterTest, NothingListensBeyondLoopback) {
  const Json cluster = Up();
  const std::string job = SubmitEndless();
  std::set<std::string> sockets;
  for (const pid_t pid :
       {cluster["server_pid"].get<pid_t>(), cluster["worker_pid"].get<pid_t>(),
        RankPid(job, 0), RankPid(job, 1)}) {
    for (const auto& entry :
         fs::directory_iterator(absl::StrCat("/proc/", pid, "/fd"))) {
      std::error_code closed;
      sockets.insert(fs::read_symlink(entry, closed));
    }
  }
  int listeners = 0;
  std::istringstream table(Contents("/proc/net/tcp") +
                           ReadFile("/proc/net/tcp6", 1 << 30).value_or(""));
  for (std::string line; std::getline(table, line);) {
    std::istringstream words(line);
    const std::vector<std::string> fields(
        std::istream_iterator<std::string>(words), {});
    if (fields[3] != "0A" || !sockets.contains("socket:[" + fields[9] + "]"))
      continue;
    ++listeners;
    EXPECT_THAT(fields[1], HasSubstr("0100007F:"));
  }
  EXPECT_GE(listeners, 3);
}

}  // namespace
}  // namespace vla::test

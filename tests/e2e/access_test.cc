#include "tests/support/cluster.h"

namespace vla::test {
namespace {

// Shared, with TLS, but on loopback.
class AccessTest : public ClusterTest {
 protected:
  void SetUp() override {
    Up();
    joining_ = Ask({"share", "--host", "127.0.0.1", "--listen", "127.0.0.1",
                    "--port", absl::StrCat(FreePort())});
  }

  std::string Create(const std::string& name, const std::string& role) {
    return Ask({"token", "create", name, "--role", role})["token"];
  }

  Command Remote(const std::string& token, const std::string& program,
                 Arguments arguments) {
    arguments.push_back("--server=" + joining_["server"].get<std::string>());
    Command command = CommandFor(program, arguments);
    command.environment["VLA_HOME"] = dir_ / "elsewhere";
    command.environment["VLA_TOKEN"] = token;
    return command;
  }

  Outcome As(const std::string& token, const Arguments& arguments) {
    return Background(Remote(token, "vlactl", arguments)).Finish();
  }

  Json joining_;
};

TEST_F(AccessTest, RolesAndOwnershipDecideWhoMayDoWhat) {
  const std::string first = Create("first", "user");
  const std::string job =
      Json::parse(As(first, {"submit", JobFile(), "--set",
                             "resources.labels=[none]", "--json"})
                      .out)["id"];
  EXPECT_EQ(Status(job)["owner"], "first");

  const std::string other = Create("second", "user");
  const std::string viewer = Create("wall", "viewer");
  for (const std::string command :
       {"cancel", "pause", "resume", "rm", "eval", "profile"}) {
    EXPECT_THAT(As(other, {command, job}).err, HasSubstr("belongs to first"))
        << command;
    EXPECT_THAT(As(viewer, {command, job}).err, HasSubstr("role viewer"))
        << command;
  }
  EXPECT_EQ(As(viewer, {"status", job}).code, 0);
  EXPECT_THAT(As(viewer, {"submit", JobFile()}).err, HasSubstr("role viewer"));
  EXPECT_THAT(As(joining_["token"], {"jobs"}).err, HasSubstr("role worker"));
  for (const Arguments& arguments :
       std::vector<Arguments>{{"tokens"},
                              {"drain", "w"},
                              {"token", "create", "x"},
                              {"token", "revoke", "wall"}}) {
    EXPECT_THAT(As(first, arguments).err, HasSubstr("role user"));
  }
  EXPECT_THAT(Background(Remote(first, "vla-worker", {})).Finish().err,
              HasSubstr("role user"));
  EXPECT_EQ(As(first, {"pause", job}).code, 0);
  EXPECT_EQ(As(Create("boss", "admin"), {"rm", job}).code, 0);
}

TEST_F(AccessTest, RevokingEndsOpenStreamsAndOutlastsARestart) {
  const std::string token = Create("wall", "viewer");
  const std::string job = Submit({"resources.labels=[none]"});
  Background watcher(Remote(token, "vlactl", {"watch", job}));
  Background worker(Remote(joining_["token"], "vla-worker", {"--name=far"}));
  WaitUntil("both are connected", [&] {
    return !watcher.out().empty() && Worker("far")["state"] == "ready";
  });
  Ask({"token", "revoke", "wall"});
  Ask({"token", "revoke", "workers"});
  EXPECT_THAT(watcher.Finish().err, HasSubstr("revoked"));
  EXPECT_THAT(worker.Finish().err, HasSubstr("revoked"));
  Ask({"down"});
  Ask({"up"});
  EXPECT_THAT(As(token, {"jobs"}).err, HasSubstr("revoked"));
}

TEST_F(AccessTest, NeedsTlsAndThisClustersCertificate) {
  const std::string token = Create("wall", "viewer");
  EXPECT_THAT(As(token.substr(0, token.size() - 8), {"jobs"}).err,
              HasSubstr("not a whole token"));
  Background plain(
      Remote(token.substr(0, token.find('.')), "vlactl", {"jobs"}));
  EXPECT_THAT(plain.Finish().err, HasSubstr("works on loopback only"));
  Ask({"down"});
  fs::remove(home() / "certificate.pem");
  Ask({"up"});
  EXPECT_THAT(As(token, {"jobs"}).err, HasSubstr("token is of that cluster"));
}

TEST_F(AccessTest, CommandsRunOnlyWhereAWorkerOptsInAndSeeNoSecret) {
  const std::string token = Create("first", "user");
  Write(dir_ / "suite.sh",
        R"(env > seen; echo '{"a": 1}' > "$VLA_EVAL_DIR/result.json")");
  const Outcome submitted =
      As(token, {"submit", JobFile(), "--set",
                 "evaluation.suites=[{command: {run: [sh, suite.sh]}}]"});
  EXPECT_THAT(submitted.err, HasSubstr("--run-commands"));
  Ask({"wait", "tiny"});
  EXPECT_EQ(Ask({"evals", "tiny"}).at(0)["state"], "failed");
  EXPECT_FALSE(Exists(dir_ / "seen"));

  const Background worker(Remote(joining_["token"], "vla-worker",
                                 {"--name=far", "--run-commands"}));
  WaitUntil("it has joined", [&] { return Worker("far")["state"] == "ready"; });
  EXPECT_EQ(As(token, {"eval", "tiny", "--wait"}).code, 0);
  for (const std::string& text :
       {token, joining_["token"].get<std::string>()}) {
    for (const auto& entry : fs::recursive_directory_iterator(dir_.path())) {
      if (!entry.is_regular_file()) continue;
      EXPECT_FALSE(absl::StrContains(Contents(entry.path()),
                                     text.substr(0, text.find('.'))))
          << entry.path();
    }
  }
}

}  // namespace
}  // namespace vla::test

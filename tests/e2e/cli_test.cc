#include <fcntl.h>

#include <csignal>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/support/cluster.h"

namespace vla::test {
namespace {

using CliTest = ClusterTest;
using ::testing::ContainsRegex;

TEST_F(CliTest, SubmitPrintsTheIdAloneAndReportsShowTheJob) {
  const Outcome submitted = Run({"submit", JobFile(), "--watch"});
  ASSERT_EQ(submitted.code, 0) << submitted.err;
  ASSERT_THAT(submitted.out, ::testing::MatchesRegex("job-[0-9a-f]{8}\n"));
  const std::string job = submitted.out.substr(0, submitted.out.size() - 1);
  EXPECT_THAT(submitted.err,
              AllOf(HasSubstr("step 8/8  loss "), HasSubstr("succeeded"),
                    Not(HasSubstr("\r")), Not(HasSubstr("\x1b"))));

  EXPECT_THAT(Run({"jobs"}).out,
              ContainsRegex(job + " +tiny +owner +succeeded +8/8"));
  EXPECT_THAT(Run({"status", "tiny"}).out, ContainsRegex("State +succeeded"));
  EXPECT_THAT(Run({"events", job}).out,
              ContainsRegex("checkpoint +saved step 4"));
  EXPECT_THAT(Run({"metrics", job}).out,
              ContainsRegex("LOSS +GRAD_NORM +LR +KLD_LOSS +L1_LOSS"));
  EXPECT_THAT(Run({"checkpoints", job}).out, HasSubstr("step-000008"));
  EXPECT_THAT(Run({"workers"}).out, ContainsRegex("ready +2 slots"));
  EXPECT_THAT(Run({"logs", job, "--rank", "1", "--follow"}).out,
              AllOf(HasSubstr("rank 1 of 2 on cpu"), Not(HasSubstr("rank 0"))));
  EXPECT_EQ(Run({"wait", job}).out, "");

  EXPECT_EQ(Ask({"jobs"}), Json::array({Status(job)}));
  const Json last = Ask({"metrics", job, "--last", "2"});
  ASSERT_EQ(last.size(), 2);
  EXPECT_EQ(last[1]["step"], 8);
  EXPECT_GT(last[1]["values"]["samples_per_second"], 0);
}

TEST_F(CliTest, BadUsageAndBadJobFilesExitWith2AndStartNothing) {
  Replace(JobFile(), "batch_size: 6", "bach_size: 6");
  const Outcome outcome = Run({"submit", "tiny.yaml"});
  EXPECT_EQ(outcome.code, 2);
  EXPECT_EQ(outcome.err,
            "vlactl: tiny.yaml:9: train.bach_size: unknown key; the nearest "
            "valid one is "
            "train.batch_size\n");
  for (const Arguments& arguments :
       std::vector<Arguments>{{},
                              {"nonsense"},
                              {"status"},
                              {"submit", "absent.yaml"},
                              {"up", "--slots", "0"},
                              {"up", "--server", "127.0.0.1:1"},
                              {"export", "job"}}) {
    EXPECT_EQ(Run(arguments).code, 2) << ::testing::PrintToString(arguments);
  }
  EXPECT_FALSE(Exists(home()));
}

TEST_F(CliTest, SaysWhatIsMissing) {
  const Outcome down = Run({"jobs"});
  EXPECT_EQ(down.code, 1);
  EXPECT_THAT(down.err, HasSubstr("`vlactl up` starts it"));
  Up();
  EXPECT_EQ(Ask({"jobs"}), Json::array());
  for (const char* command :
       {"status", "wait", "watch", "logs", "events", "metrics", "cancel"}) {
    const Outcome outcome = Run({command, "caf\xe9"});
    EXPECT_EQ(outcome.code, 1) << command;
    EXPECT_THAT(outcome.err, HasSubstr("there is no job")) << command;
  }
}

TEST_F(CliTest, EveryCommandHasHelpAndIsDocumented) {
  const std::string help = Run({"--help"}).out;
  for (const char* command :
       {"up",     "down",   "submit",  "wait",    "watch",       "jobs",
        "status", "events", "logs",    "metrics", "checkpoints", "workers",
        "cancel", "export", "eval",    "evals",   "serve",       "simulate",
        "demo",   "pause",  "resume",  "rm",      "drain",       "share",
        "token",  "tokens", "predict", "init"}) {
    EXPECT_THAT(help, HasSubstr(absl::StrCat("  ", command, " ")));
    EXPECT_THAT(Run({command, "--help"}).out, HasSubstr("--json"));
    EXPECT_THAT(Contents(SourcePath("docs/cli.md")),
                HasSubstr(absl::StrCat("`", command)));
  }
}

TEST_F(CliTest, SubmitSaysWhenItRunsOnFewerRanks) {
  Up(/*slots=*/1);
  EXPECT_THAT(Run({"submit", JobFile()}).err, HasSubstr("asks for 2 ranks"));
  EXPECT_EQ(Run({"wait", "tiny"}).code, 0);
  const Outcome gpu =
      Run({"submit", JobFile(), "--set", "resources.device=cuda"});
  EXPECT_EQ(gpu.code, 1);
  EXPECT_THAT(gpu.err, HasSubstr("offers no GPU"));
}

TEST_F(CliTest, TheSameKeyGivesTheSameJob) {
  const Arguments submit = {"submit", JobFile(), "--submission-key", "nightly"};
  EXPECT_EQ(Ask(submit)["id"], Ask(submit)["id"]);
  EXPECT_EQ(Ask({"jobs"}).size(), 1);
}

TEST_F(CliTest, ANameStaysText) {
  const std::string name = "../$(touch x) \x1b[2J\n'Größe'";
  const std::string job = Train({"name=" + name});
  EXPECT_EQ(Status(job)["name"], name);
  for (const Arguments& arguments : std::vector<Arguments>{
           {"jobs"}, {"status", job}, {"events", job}, {"watch", job}}) {
    EXPECT_THAT(Run(arguments).out,
                HasSubstr("../$(touch x) \\x1b[2J\\x0a'Größe'"));
  }
}

TEST_F(CliTest, WatchDrawsABarAndCtrlCLeavesTheJobRunning) {
  const std::string job = SubmitEndless();
  const Descriptor screen(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  ASSERT_EQ(unlockpt(screen.get()), 0);
  const Descriptor terminal =
      Must(OpenFile(ptsname(screen.get()), O_WRONLY | O_NOCTTY));
  Background watcher(CommandFor("vlactl", {"watch", job}), terminal.get());
  std::string shown;
  for (char letter = 0; !absl::StrContains(shown, " left") &&
                        read(screen.get(), &letter, 1) == 1;) {
    shown += letter;
  }
  EXPECT_THAT(
      shown,
      ContainsRegex("\r.\\[K\\[\\.+\\]  step [0-9]+/100000000  loss [0-9]"));

  kill(watcher.pid(), SIGINT);
  const Outcome outcome = watcher.Finish();
  EXPECT_EQ(outcome.code, 130);
  EXPECT_THAT(outcome.err, HasSubstr("still running"));
  AwaitStep(job, Status(job)["step"].get<int64_t>() + 1);
}

}  // namespace
}  // namespace vla::test

#include <csignal>

#include "absl/strings/str_split.h"
#include "httplib.h"
#include "tests/support/cluster.h"

namespace vla::test {
namespace {

class CommandTest : public ClusterTest {
 protected:
  // The trainer is a shell script. `say` reports a line, and `idle` waits in a
  // way that lets a trap run.
  std::string SubmitScript(const std::string& script,
                           const Arguments& settings = {}) const {
    Write(dir_ / "trainer.sh",
          "say() { echo \"{$1}\" >$VLA_REPORT_PATH; }\n"
          "idle() { sleep 1000 & wait; }\n" +
              script);
    Arguments arguments = {"submit", Write(dir_ / "own.yaml", R"(
command: {run: [sh, trainer.sh]}
)")};
    for (const std::string& setting : settings)
      arguments.insert(arguments.end(), {"--set", setting});
    return Ask(arguments)["id"];
  }

  void AwaitState(const std::string& job, const std::string& state) const {
    WaitUntil("it is " + state, [&] { return Status(job)["state"] == state; });
  }

  std::vector<pid_t> PidsIn(const std::string& file) const {
    std::vector<pid_t> pids;
    for (const std::string_view line :
         absl::StrSplit(Contents(dir_ / file), '\n', absl::SkipEmpty()))
      pids.push_back(std::stoi(std::string(line)));
    return pids;
  }
};

constexpr char kSavesWhenAsked[] = R"(
step=$((VLA_CHECKPOINT_STEP + 5))
save() {
  echo $step >"$VLA_JOB_DIR/$step"
  say "\"step\": $step, \"checkpoint\": \"$VLA_JOB_DIR/$step\""
  exit 0
}
trap save USR1
say "\"step\": $step, \"loss\": 0.5"
idle
)";

TEST_F(CommandTest, PassesArgumentsAndTorchrunsVariablesAsTheyAre) {
  const std::string job = SubmitScript(
      R"(echo "$RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE" \
              "$GROUP_RANK/$GROUP_WORLD_SIZE $MASTER_ADDR $# [$1] [$2] $MINE"
         echo $MASTER_PORT >>ports)",
      {"resources.ranks=2", "command.run.2=$(touch x); * {rank}",
       "command.run.3={checkpoint}", "command.env.0=MINE={device}"});
  EXPECT_EQ(Ask({"wait", job})["state"], "succeeded");
  EXPECT_THAT(
      Run({"logs", job}).out,
      AllOf(HasSubstr("0/2 0/2 0/1 127.0.0.1 2 [$(touch x); * 0] [] cpu"),
            HasSubstr("1/2 1/2 0/1 127.0.0.1 2 [$(touch x); * 1] [] cpu")));
  EXPECT_EQ(PidsIn("ports").at(0), PidsIn("ports").at(1));
  EXPECT_FALSE(Exists(dir_ / "x"));
  for (const Arguments& refused :
       std::vector<Arguments>{{"eval", job},
                              {"profile", job},
                              {"export", job, "--to", dir_ / "policy"},
                              {"plan", dir_ / "own.yaml"}})
    EXPECT_THAT(Run(refused).err, HasSubstr("runs a command")) << refused[0];
}

TEST_F(CommandTest, RestartsFromItsNewestCheckpointThatIsThere) {
  const std::string job = SubmitScript(
      R"sh(
for step in $(seq $((VLA_CHECKPOINT_STEP + 10)) 10 40); do
  say "\"step\": $step, \"loss\": $VLA_ATTEMPT, \"epoch\": $((step / 20))"
  mkdir -p "$VLA_JOB_DIR/$step"
  say "\"checkpoint\": \"$VLA_JOB_DIR/$step\""
  if [ $step = 30 ] && [ $VLA_ATTEMPT = 1 ]; then
    until [ -e go ]; do sleep 0.02; done
    rmdir "$VLA_JOB_DIR/30"
    echo "ValueError: oops"
    exit 3
  fi
done
until [ -e end ]; do sleep 0.02; done
say '"accuracy": 0.75'
)sh");
  WaitUntil("30 is saved",
            [&] { return Status(job)["checkpoint_step"] == 30; });
  Write(dir_ / "go", "");
  AwaitStep(job, 40, /*attempt=*/2);
  Write(dir_ / "end", "");
  const Json status = Ask({"wait", job});
  EXPECT_EQ(status["failures"], 1);
  EXPECT_THAT(Events(job, "rank_failed"),
              ElementsAre(AllOf(HasSubstr("status 3"), HasSubstr("oops"))));
  EXPECT_THAT(History(job, "step"), ElementsAre(10, 20, 30, 40));
  EXPECT_THAT(History(job, "loss"), ElementsAre(1, 1, 2, 2));
  EXPECT_EQ(Ask({"metrics", job}).back()["values"]["accuracy"], 0.75);
  EXPECT_EQ(Ask({"metrics", job, "--epochs"}).size(), 2);
  // None is deleted.
  EXPECT_EQ(Ask({"checkpoints", job}).size(), 4);
  EXPECT_THAT(Events(job, "warning"), IsEmpty());
  Ask({"rm", job});
  EXPECT_FALSE(Exists(status["checkpoint_dir"].get<std::string>()));
}

TEST_F(CommandTest, GivesUpOnATrainerThatSavesButNeverResumes) {
  const std::string job = SubmitScript(
      R"(say '"step": 1'; touch a; say '"step": 9, "checkpoint": "a"'; exit 1)",
      {"max_restarts=1"});
  EXPECT_THAT(Run({"wait", job}).err, HasSubstr("max_restarts"));
  EXPECT_EQ(Status(job)["attempt"], 2);
}

TEST_F(CommandTest, TakesTheLaterOfTwoCheckpointsOfAStep) {
  const std::string job = SubmitScript(R"(
touch a b
say '"step": 1, "checkpoint": "a"'
until [ -e go ]; do sleep 0.02; done
say '"checkpoint": "b"'
)");
  WaitUntil("it has saved",
            [&] { return Status(job)["checkpoint_step"] == 1; });
  Write(dir_ / "go", "");
  Ask({"wait", job});
  const Json checkpoints = Ask({"checkpoints", job});
  ASSERT_EQ(checkpoints.size(), 1);
  EXPECT_EQ(checkpoints[0]["path"], (dir_ / "b").string());
}

TEST_F(CommandTest, AMistakeInAScriptQuarantinesNoWorker) {
  Up();
  const auto other = AddWorker("other");
  const std::string job = SubmitScript("exit 1", {"max_restarts=2"});
  EXPECT_THAT(Run({"wait", job}).err, HasSubstr("max_restarts"));
  EXPECT_THAT(Events(job, "worker_quarantined"), IsEmpty());
}

TEST_F(CommandTest, TheTableHasLateValuesAndTellsNanFromNothing) {
  const std::string job = SubmitScript(R"(
say '"step": 1, "loss": NaN'
say '"step": 2, "score": 7'
say '"step": 3, "loss": 5'
)");
  Ask({"wait", job});
  EXPECT_THAT(
      Run({"metrics", job}).out,
      ::testing::ContainsRegex("SCORE\n1 +0.000 +nan *\n2 +0.000 +7\n"));
}

TEST_F(CommandTest, AWorkerThatLeavesWaitsForItsGraceTime) {
  Up();
  auto worker = AddWorker("hasty", {"--grace=0", "--labels=hasty"});
  const std::string job =
      SubmitScript(std::string("echo() { sleep 0.5; command echo \"$@\"; }") +
                       kSavesWhenAsked,
                   {"command.stop_signal=usr1", "resources.labels=[hasty]"});
  AwaitStep(job, 5);
  kill(worker->pid(), SIGTERM);
  worker->Finish();
  EXPECT_EQ(Status(job)["checkpoint_step"], 5);
}

TEST_F(CommandTest, SavesOnItsSignalWhenPreempted) {
  const Json cluster = Up(/*slots=*/1);
  const std::string job =
      SubmitScript(kSavesWhenAsked, {"command.stop_signal=usr1"});
  AwaitStep(job, 5);
  const std::string page =
      httplib::Client(cluster["http_url"].get<std::string>())
          .Get("/metrics")
          ->body;
  EXPECT_THAT(page, AllOf(HasSubstr("vla_job_loss{job_id=\"" + job + "\"} 0.5"),
                          Not(HasSubstr("vla_job_grad_norm"))));
  EXPECT_THAT(Run({"status", job}).out,
              AllOf(HasSubstr("0.5"), Not(HasSubstr("nan"))));

  Ask({"wait", SubmitScript(kSavesWhenAsked, {"command.run=[sh, -c, ':']",
                                              "resources.priority=1"})});
  const Json status = AwaitStep(job, 10, /*attempt=*/2);
  EXPECT_EQ(status["checkpoint_step"], 5);
  EXPECT_EQ(status["failures"], 0);
  EXPECT_EQ(Ask({"cancel", job})["checkpoint_step"], 10);
  EXPECT_EQ(Status(job)["state"], "cancelled");
}

TEST_F(CommandTest, IsKilledAfterItsGraceTime) {
  const std::string job = SubmitScript(R"(trap '' TERM; say '"step": 1'; idle)",
                                       {"command.grace_seconds=0.2"});
  AwaitStep(job, 1);
  Ask({"pause", job});
  AwaitState(job, "paused");
  EXPECT_THAT(Events(job, "warning"),
              ElementsAre(HasSubstr("command.grace_seconds")));
  Ask({"resume", job, "--set", "command.run=[sh, -c, ':']"});
  EXPECT_EQ(Ask({"wait", job})["failures"], 0);
}

TEST_F(CommandTest, LeavesNoProcessBehind) {
  const Json cluster = Up();
  const std::string job = SubmitScript(R"(
echo $$ >>pids
sleep 1000 & echo $! >>pids
(setsid sleep 1000 & echo $! >>pids)
[ $RANK = 1 ] || until [ $(wc -l <pids) = $((6 * VLA_ATTEMPT)) ]; do sleep 0.02; done
say '"step": 1'
idle
)",
                                       {"resources.ranks=2"});
  AwaitStep(job, 1);
  const std::vector<pid_t> first = PidsIn("pids");
  EXPECT_THAT(first, Contains(RankPid(job, 1)));
  // One rank loses its trainer, and the other is killed by its worker.
  kill(RankPid(job, 1), SIGKILL);
  WaitUntil("both have started again",
            [&] { return PidsIn("pids").size() == 12; });
  EXPECT_TRUE(std::ranges::none_of(first, IsRunning));

  kill(cluster["worker_pid"], SIGKILL);
  WaitUntil("all are gone with their worker",
            [&] { return std::ranges::none_of(PidsIn("pids"), IsRunning); });
}

TEST_F(CommandTest, RestartsATrainerThatFallsSilent) {
  const std::string job = SubmitScript(
      R"([ $VLA_ATTEMPT = 2 ] && exit; echo "at 1"; echo "at 2"; idle)",
      {"stall_seconds=1", R"(command.patterns.0=at (?P<step>\d+))"});
  EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
  EXPECT_THAT(Events(job, "rank_hung"),
              ElementsAre(HasSubstr("stall_seconds")));
}

TEST_F(CommandTest, FailsAtOnceWithoutItsProgram) {
  const std::string job = SubmitScript("", {"command.run.0=no-such-trainer"});
  EXPECT_THAT(Run({"wait", job}).err,
              AllOf(HasSubstr("cannot start no-such-trainer"),
                    HasSubstr("command.env")));
  EXPECT_EQ(Status(job)["attempt"], 1);
}

TEST_F(CommandTest, OtherUsersNeedAWorkerThatHasOptedIn) {
  const Json cluster = Up();
  Command submit = CommandFor(
      "vlactl", {"submit", Write(dir_ / "theirs.yaml", "command: {run: [id]}"),
                 "--server", cluster["address"]});
  submit.environment["VLA_TOKEN"] =
      Ask({"token", "create", "guest"})["token"].get<std::string>();
  EXPECT_THAT(Background(submit).Finish().err, HasSubstr("--run-commands"));
  EXPECT_EQ(Ask({"wait", SubmitScript("")})["state"], "succeeded");
  EXPECT_EQ(Status("theirs")["attempt"], 0);

  Command revise =
      CommandFor("vlactl", {"resume", "own", "--set", "command.run=[id]",
                            "--server", cluster["address"]});
  revise.environment["VLA_TOKEN"] =
      Ask({"token", "create", "boss", "--role", "admin"})["token"]
          .get<std::string>();
  EXPECT_THAT(Background(revise).Finish().err, HasSubstr("nobody else may"));
  EXPECT_THAT(Background(CommandFor("vla-worker", {"--run-commands", "false"}))
                  .Finish()
                  .err,
              HasSubstr("takes only flags"));

  const auto worker = AddWorker("willing", {"--run-commands"});
  Ask({"wait", "theirs"});
  EXPECT_THAT(Events("theirs", "attempt_started"),
              ElementsAre(HasSubstr("willing")));
}

}  // namespace
}  // namespace vla::test

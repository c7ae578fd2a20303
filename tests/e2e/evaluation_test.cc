#include <sys/resource.h>

#include <cmath>
#include <csignal>

#include "absl/strings/str_split.h"
#include "httplib.h"
#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

constexpr char kSplit[] = "data.validation_fraction=0.3";

class EvaluationE2eTest : public ClusterTest {
 protected:
  // The setting for a suite "own" that runs `script`.
  std::string OwnSuite(const std::string& script,
                       const std::string& more = "") {
    Write(dir_ / "suite.sh", script);
    return "evaluation.suites=[{name: own, command: {run: [sh, suite.sh, "
           "'{url}'], " +
           more + "}}]";
  }

  pid_t AwaitPid(const std::string& file) {
    WaitUntil("the command runs", [&] {
      return Exists(dir_ / file) && Contents(dir_ / file).ends_with('\n');
    });
    return std::stoi(Contents(dir_ / file));
  }
};

TEST_F(EvaluationE2eTest, TrainingEndsWithTheSameBitsWhateverEvaluationsDo) {
  const Json cluster = Up();
  const std::string plain = Train({kSplit, "evaluation.at_end=false"});
  EXPECT_THAT(Ask({"evals", plain}), IsEmpty());
  const std::string job =
      Train({kSplit, OwnSuite("echo no robot here; exit 3"),
             "evaluation.every_steps=3", "evaluation.at_start=true"});
  ExpectSameRun(job, plain);

  std::map<std::string, std::vector<int>> steps;
  for (const Json& evaluation : Ask({"evals", job})) {
    steps[evaluation["suite"]].push_back(evaluation["step"]);
    if (evaluation["state"] == "skipped") continue;
    EXPECT_EQ(evaluation["state"],
              evaluation["suite"] == "own" ? "failed" : "succeeded");
  }
  EXPECT_THAT(steps["validation"], ElementsAre(0, 3, 6, 8));
  EXPECT_THAT(Events(job, "evaluation_failed"),
              Contains("own at step 8 failed: the command exited with status "
                       "3; its last line was: no robot here"));
  EXPECT_THAT(Run({"watch", job}).out,
              HasSubstr("validation at step 8: loss "));
  EXPECT_THAT(httplib::Client(cluster["http_url"].get<std::string>())
                  .Get("/metrics")
                  ->body,
              HasSubstr(absl::StrCat("vla_evaluation_step{job_id=\"", job,
                                     "\",suite=\"validation\"} 8")));
  // The samples and the noise are fixed.
  EXPECT_EQ(Ask({"eval", plain, "--wait"})["values"],
            Status(job)["evaluations"][0]["values"]);
}

TEST_F(EvaluationE2eTest, ValidationIsInTheRobotsUnits) {
  Up();
  const std::string job = Train(
      {kSplit, "model.act.chunk_size=1",
       "data.datasets.0.action_groups=[{name: arm, dimensions: [0, 1]}]"});
  const Json evaluation = Ask({"evals", job}).at(0);
  const auto value = [&](const std::string& name) {
    return evaluation["values"].at(name).get<double>();
  };

  // The action is [episode, frame, 7].
  const Json data = Json::parse(
      Contents(LastCheckpoint(job) / "manifest.json"))["data"]["datasets"][0];
  const Json held_out = data["validation_episodes"].at(0);
  const int length = Recording().lengths.at(
      held_out.is_string() ? std::stoi(held_out.get<std::string>())
                           : held_out.get<int>());
  const double mean =
      data["features"].back()["vector"]["statistics"]["mean"][1];
  double baseline = 0;
  for (int frame = 0; frame < length; ++frame)
    baseline += std::abs(frame - mean) / length;
  EXPECT_NEAR(value("action_l1_baseline/dim/1"), baseline, 1e-6);
  EXPECT_NEAR(value("action_l1_baseline/dim/2"), 0, 1e-6);
  EXPECT_DOUBLE_EQ(value("action_l1/group/arm"),
                   (value("action_l1/dim/0") + value("action_l1/dim/1")) / 2);
  EXPECT_DOUBLE_EQ(value("loss"), value("l1_loss") + 10 * value("kld_loss"));
  EXPECT_TRUE(Contents(evaluation["media"].at(0).get<std::string>())
                  .starts_with("\x89PNG"));
}

TEST_F(EvaluationE2eTest, ARequestRunsBesideTrainingAndOutlivesTheCoordinator) {
  const Json cluster = Up();
  const std::string job = SubmitEndless(
      {OwnSuite(R"(echo $$ > pid; until [ -e go ]; do sleep 0.05; done
      echo "$1 $VLA_POLICY_URL" > "$VLA_EVAL_DIR/note.txt"
      echo '{"success_rate": 0.5, "episodes": 20, "by_task": {"a": true}, "note": "x"}' > "$VLA_EVAL_DIR/result.json")")});
  const int64_t asked_at = Status(job)["step"];
  Background waiting(CommandFor("vlactl", {"eval", job, "--wait", "--json"}));
  EXPECT_GE(getpriority(PRIO_PROCESS, AwaitPid("pid")), 10);

  kill(cluster["server_pid"], SIGKILL);
  Up();
  AwaitStep(job, Status(job)["step"].get<int64_t>() + 5);
  Write(dir_ / "go", "");
  const Json result = Json::parse(waiting.Finish().out);
  EXPECT_GT(result["step"], asked_at);
  EXPECT_EQ(result["shared"], true);
  EXPECT_EQ(result["values"]["by_task/a"], 1);
  // As SciPy's binomtest(10, 20).proportion_ci(method="wilson").
  EXPECT_NEAR(result["values"]["success_rate_low"].get<double>(), 0.299298,
              1e-6);
  const std::vector<std::string> urls =
      absl::StrSplit(Contents(result["media"].at(0).get<std::string>()),
                     absl::ByAnyChar(" \n"));
  EXPECT_THAT(urls, ElementsAre(HasSubstr("ws://127.0.0.1:"), urls[0], ""));
}

TEST_F(EvaluationE2eTest, ACommandEndsWithItsChildren) {
  Up();
  const std::string script = "trap '' TERM; sleep 600 & echo $! > pid; wait";
  const std::string late = Train({OwnSuite(script, "timeout_seconds: 0.5")});
  EXPECT_THAT(Events(late, "evaluation_failed"),
              ElementsAre(HasSubstr("time limit of 0.5 s")));
  const auto await_child_gone = [&](pid_t child) {
    WaitUntil("the child is gone", [&] { return !IsRunning(child); });
    fs::remove(dir_ / "pid");
  };
  await_child_gone(AwaitPid("pid"));

  const std::string job = Submit({OwnSuite(script)});
  pid_t child = AwaitPid("pid");
  kill(Ask({"workers"})[0]["pid"], SIGKILL);
  await_child_gone(child);
  Up();
  child = AwaitPid("pid");
  Ask({"cancel", job});
  await_child_gone(child);
  EXPECT_EQ(Ask({"evals", job}).at(0)["state"], "cancelled");

  Ask({"eval", job});
  child = AwaitPid("pid");
  EXPECT_EQ(Ask({"cancel", job, "--eval", "2"})["state"], "cancelled");
  await_child_gone(child);
}

TEST_F(EvaluationE2eTest, ExplainsAResultThatIsNoGood) {
  Up();
  const std::string job =
      Train({OwnSuite(R"(cp given.json "$VLA_EVAL_DIR/result.json"; true)"),
             "evaluation.at_end=false"});
  EXPECT_THAT(Run({"eval", job, "--wait"}).err,
              HasSubstr("wrote no result.json"));
  for (const auto& [text, error] : std::map<std::string, std::string>{
           {"{\"a\": ", "result.json"},
           {R"({"success_rate": 80})", "from 0 to 1"}}) {
    Write(dir_ / "given.json", text);
    const Outcome outcome = Run({"eval", job, "--wait"});
    EXPECT_EQ(outcome.code, 1);
    EXPECT_THAT(outcome.err, HasSubstr(error));
  }
  Write(dir_ / "given.json", "\xEF\xBB\xBF{\"a\": 1e-4, \"NaN\": NaN}\r\n");
  EXPECT_EQ(Ask({"eval", job, "--wait"})["values"],
            Json({{"a", 1e-4}, {"NaN", nullptr}}));
}

TEST_F(EvaluationE2eTest, StopsEarlyAndExportsTheBest) {
  Up();
  const std::string job = Train(
      {OwnSuite(
           R"(echo "{\"score\": $((VLA_STEP == 100))}" > "$VLA_EVAL_DIR/result.json")"),
       "train.steps=1e8", "checkpoint={every_steps: 1e8, keep: 1}",
       "evaluation.every_steps=50",
       "evaluation.best={metric: score, direction: max, patience: 2}"});
  EXPECT_EQ(Status(job)["stopped_early"], true);
  EXPECT_EQ(Events(job, "evaluation").size(), 4);
  EXPECT_THAT(Events(job, "evaluation_skipped"), IsEmpty());
  const Json checkpoints = Ask({"checkpoints", job});
  ASSERT_EQ(checkpoints.size(), 2);
  EXPECT_EQ(checkpoints[0]["step"], 100);
  EXPECT_EQ(checkpoints[0]["best"], true);
  EXPECT_EQ(Ask({"export", job, "--to", "best"})["checkpoint"],
            checkpoints[0]["path"]);
  EXPECT_EQ(Ask({"export", job, "--to", "last", "--checkpoint",
                 "Latest"})["checkpoint"],
            checkpoints[1]["path"]);
}

TEST_F(EvaluationE2eTest, TheDemoRecordsRecoversAndFilms) {
  Up();
  const Json demo = Ask(
      {"demo", "--to", "demo", "--episodes", "4", "--set",
       "train={steps: 60, batch_size: 4}", "--set",
       "data.validation_fraction=0.25", "--set", "evaluation.every_steps=20",
       "--set", "evaluation.suites.0.tabletop={episodes: 3, max_steps: 7}",
       "--set", "evaluation.suites.0.tabletop.videos=1"});
  EXPECT_EQ(Status(demo["job"])["attempt"], 2);
  EXPECT_GT(demo["recovery_seconds"], 0);
  const Json last = demo["rollouts"].back();
  EXPECT_EQ(last["step"], 60);
  EXPECT_EQ(last["values"]["episode_length"], 7);
  ASSERT_EQ(last["media"].size(), 1);
  // The start, seven steps, and half a second of stillness.
  EXPECT_EQ(DecodeFrontToBack(last["media"][0].get<std::string>()).size(), 13);
  EXPECT_THAT(Run({"simulate", "--to", "demo"}).err, HasSubstr("empty"));
}

}  // namespace
}  // namespace vla::test

#include "common/job/job_state.h"
#include "server/metrics/metrics.h"
#include "server/store/history.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

constexpr char kBest[] =
    "evaluation { best { suite: 'a' metric: 'm' direction: MIN } }";
constexpr char kPatience[] =
    "evaluation { best { suite: 'a' metric: 'm' direction: MAX patience: 2 } }";

// The job "j" has the suites a and b, and takes both slots of the worker "w".
class EvaluationTest : public ::testing::Test, protected Harness {
 protected:
  void Begin(const std::string& changes = "", bool gpus = false) {
    Connect("w", 2, "first", gpus);
    Submit("j", R"(resources { ranks: 2 } checkpoint { keep: 1 }
        evaluation { every_steps: 10 suites { name: 'a' tabletop {} } suites { name: 'b' tabletop {} } })" +
                    changes);
    StartTraining("j", 0);
  }

  void TrainTo(int64_t step, const std::vector<std::string>& due = {"a"}) {
    Steps("j", step);
    Save("j", step, due);
  }

  absl::StatusOr<v1::Evaluation> Ask(const std::string& request = "") {
    auto evaluation =
        Job("j").evaluations().Request(Parse<v1::EvaluationRequest>(request));
    Commit();
    return evaluation;
  }

  const v1::EvaluationRecord& Active(int64_t id) {
    return Job("j").evaluations().active().at(id);
  }

  void Tell(int64_t id, const std::string& report) {
    Send(std::string(Active(id).evaluation().worker()),
         Parse<v1::WorkerReport>(absl::StrCat(
             "rank { job_id: 'j' evaluation: ", id,
             " attempt: ", Active(id).attempt(), " ", report, "}")));
  }

  void Score(int64_t id, const std::string& value) {
    Tell(id, "result { values { key: 'm' value: " + value + " } }");
    Tell(id, "exit {}");
  }

  // As stored: "SUITE STEP STATE".
  std::vector<std::string> Listed() {
    v1::ListEvaluationsResponse page;
    Must(Must(History::Open(database()))->Read("j", 0, page));
    std::vector<std::string> lines;
    for (const v1::Evaluation& evaluation : page.evaluations()) {
      lines.push_back(absl::StrCat(
          evaluation.suite(), " ",
          evaluation.has_step() ? absl::StrCat(evaluation.step()) : "?", " ",
          StateName(evaluation.state())));
    }
    return lines;
  }

  // With id 0, that of training.
  v1::Assignment Orders(int64_t id, const std::string& worker = "w",
                        const std::string& job = "j") {
    const v1::WorkerOrders orders = core().OrdersFor(worker);
    for (const v1::Assignment& assignment : orders.assignments()) {
      if (assignment.job_id() == job && assignment.evaluation().id() == id)
        return assignment;
    }
    throw std::runtime_error(
        absl::StrCat("no orders for ", id, " on ", worker));
  }
};

TEST_F(EvaluationTest, TakesAFreeSlotAnywhereAndElseSharesTheJobsHost) {
  Begin();
  Connect("other", 1);
  TrainTo(10, {"a", "b"});
  EXPECT_FALSE(Orders(1, "other").evaluation().shared());
  EXPECT_EQ(Orders(1, "other").evaluation().checkpoint().path(), "at10");
  EXPECT_TRUE(Orders(2).evaluation().shared());
  EXPECT_EQ(Orders(0).goal(), v1::Assignment::GOAL_RUN);
}

TEST_F(EvaluationTest, LatestMakesARunningJobSaveItsNextStep) {
  Begin();
  TrainTo(4, {});
  Steps("j", 7);
  EXPECT_FALSE(Must(Ask()).has_step());
  EXPECT_EQ(Must(Ask()).id(), 1);
  Restart();
  Connect("w");
  EXPECT_EQ(Orders(0).save_wanted(), 8);
  // One that was already being written is too old.
  Save("j", 6);
  EXPECT_THAT(Listed(), ElementsAre("a ? queued"));
  TrainTo(10);
  EXPECT_THAT(Listed(), ElementsAre("a 10 running"));
  EXPECT_EQ(Orders(0).save_wanted(), 0);
}

TEST_F(EvaluationTest, ARequestTakesTheNewestCheckpointIfTrainingBreaks) {
  Begin();
  TrainTo(4, {});
  Must(Ask());
  Rank("j", 0, "exit { failure { message: 'x' kind: KIND_PERMANENT } }");
  ExitAll("j");
  EXPECT_EQ(State("j"), "failed");
  EXPECT_THAT(Listed(), ElementsAre("a 4 running"));
}

TEST_F(EvaluationTest, RefusesWhatCannotBe) {
  Begin();
  EXPECT_THAT(ErrorOf(Ask("suite: 'c'")), HasSubstr("it has a, b"));
  EXPECT_THAT(ErrorOf(Ask("checkpoint { step: 3 }")),
              HasSubstr("has no checkpoint"));
  Must(Ask());
  Must(Job("j").Cancel());
  ExitAll("j");
  EXPECT_THAT(Listed(), ElementsAre("a ? cancelled"));
  EXPECT_THAT(ErrorOf(Ask()), HasSubstr("has no checkpoint"));
}

TEST_F(EvaluationTest, LimitsOpenRequests) {
  Begin();
  for (int step = 1; step <= EvaluationQueue::kMaxRequests; ++step) {
    Must(Ask());
    TrainTo(step, {});
  }
  EXPECT_THAT(ErrorOf(Ask()), HasSubstr("which is the limit"));
}

TEST_F(EvaluationTest, SkipsStaleOnesButNoRequest) {
  Begin();
  for (const int step : {10, 20}) TrainTo(step);
  Must(Ask("checkpoint { step: 20 }"));
  for (const int step : {30, 40}) TrainTo(step);
  EXPECT_THAT(Listed(), ElementsAre("a 10 running", "a 20 queued",
                                    "a 30 skipped", "a 40 queued"));
  EXPECT_THAT(Events("j"), Contains("evaluation_skipped: a at step 30 skipped: "
                                    "step 40 came before its turn"));
  EXPECT_THAT(Checkpoints("j"), ElementsAre(10, 20, 40));
  Score(1, "1");
  EXPECT_THAT(Checkpoints("j"), ElementsAre(20, 40));
  EXPECT_EQ(Orders(2).evaluation().checkpoint().step(), 20);
}

TEST_F(EvaluationTest, AJobGivesItsSlotsBackAndThenWaitsForItsLastResults) {
  Begin();
  Submit("next", "resources { ranks: 2 }");
  TrainTo(100);
  ExitAll("j");
  EXPECT_EQ(Status("j").waiting_for(), "its last evaluations");
  EXPECT_EQ(Status("next").attempt(), 1);
  Restart();
  Connect("w");
  Score(1, "0.25");
  EXPECT_EQ(State("j"), "succeeded");
  Restart();
  EXPECT_THAT(
      RenderMetrics(core(), now_ms()),
      HasSubstr(R"(vla_evaluation_value{job_id="j",suite="a",key="m"} 0.25)"));
}

TEST_F(EvaluationTest, FailuresAreTriedAgainAndNeverReachTraining) {
  Begin();
  TrainTo(10, {"a", "b"});
  for (int i = 0; i < EvaluationQueue::kMaxTries; ++i)
    Tell(1, "exit { failure { message: 'crashed' } }");
  Tell(2,
       "exit { failure { message: 'no such program' kind: KIND_PERMANENT } }");
  EXPECT_THAT(Listed(), ElementsAre("a 10 failed", "b 10 failed"));
  EXPECT_EQ(Orders(0).goal(), v1::Assignment::GOAL_RUN);
  TrainTo(100, {});
  ExitAll("j");
  ConfirmDeletions("w");
  EXPECT_EQ(State("j"), "succeeded");
  EXPECT_EQ(Status("j").attempt(), 1);
}

TEST_F(EvaluationTest, GoesHomeAfterFailingElsewhereOrLosingItsWorker) {
  Begin();
  Connect("other");
  TrainTo(10, {"a", "b"});
  Tell(1, "exit { failure { message: 'no such file' kind: KIND_PERMANENT } }");
  EXPECT_EQ(Orders(1).attempt(), 2);
  Disconnect("other");
  Advance(WorkerPool::kTimeoutMs);
  EXPECT_EQ(Orders(2).attempt(), 2);
  EXPECT_EQ(Active(2).failures(), 0);
}

TEST_F(EvaluationTest, MakesWayForAJob) {
  Begin();
  Connect("cpu");
  TrainTo(10);
  Submit("second");
  EXPECT_FALSE(Orders(1, "cpu").evaluation().shared());
  Submit("third");
  EXPECT_EQ(Status("third").attempt(), 1);
  EXPECT_TRUE(Orders(1, "cpu").evaluation().shared());
  EXPECT_EQ(Orders(1, "cpu").goal(), v1::Assignment::GOAL_RUN);
}

TEST_F(EvaluationTest, SharesAGpuOnlyOnceTrainingHasItsMemory) {
  Begin("", /*gpus=*/true);
  Save("j", 0, {"a"});
  EXPECT_THAT(Listed(), ElementsAre("a 0 queued"));
  Steps("j", 1);
  EXPECT_EQ(Orders(1).job().resources().device(), v1::Resources::CUDA);

  Rank("j", 1, "exit { failure { message: 'x' } }");
  ExitAll("j");
  EXPECT_EQ(Orders(1).goal(), v1::Assignment::GOAL_KILL);
  Tell(1, "exit {}");
  StartTraining("j", 0);
  Steps("j", 1);
  Tell(1, "exit { failure { message: 'out of memory' } }");
  EXPECT_EQ(Orders(1).job().resources().device(), v1::Resources::CPU);
}

TEST_F(EvaluationTest, KeepsAndPrefersTheBest) {
  Begin(kBest);
  int id = 0;
  for (const char* value : {"nan", "3", "2", "2", "5"}) {
    TrainTo(int64_t{10} * ++id);
    Score(id, value);
  }
  Restart();
  EXPECT_THAT(Checkpoints("j"), ElementsAre(30, 50));
  const CheckpointShelf& shelf = Job("j").shelf();
  EXPECT_EQ(Must(shelf.Choose({})).step(), 30);
  EXPECT_TRUE(Must(shelf.Choose({})).best());
  EXPECT_EQ(
      Must(shelf.Choose(Parse<v1::CheckpointChoice>("latest: true"))).step(),
      50);
}

TEST_F(EvaluationTest, SaysWhenTheMetricIsMissing) {
  Begin(kBest);
  TrainTo(10);
  Tell(1, "result { values { key: 'other' value: 1 } }");
  Tell(1, "exit {}");
  EXPECT_THAT(Events("j"),
              Contains(HasSubstr("did not report at step 10; it has other")));
  EXPECT_THAT(ErrorOf(Ask("checkpoint { best: true }")),
              HasSubstr("no best checkpoint yet"));
}

TEST_F(EvaluationTest, ADamagedCheckpointIsNeitherBestNorEvaluated) {
  Begin(kBest);
  TrainTo(10, {"a", "b"});
  Score(1, "1");
  Rank("j", 1, "exit { failure { message: 'x' } }");
  ExitAll("j");
  StartTraining("j", 0);
  EXPECT_FALSE(Status("j").has_best());
  Tell(2, "exit {}");
  EXPECT_THAT(Listed(), ElementsAre("a 10 succeeded", "b 10 cancelled"));
}

TEST_F(EvaluationTest, PatienceSkipsNothingAndIgnoresHowFarTrainingGot) {
  Begin(kPatience);
  for (const int step : {10, 20, 30, 40, 50}) TrainTo(step);
  int id = 0;
  for (const char* value : {"1", "2", "2"}) Score(++id, value);
  Restart();
  Connect("w");
  EXPECT_EQ(Orders(0).goal(), v1::Assignment::GOAL_RUN);
  Score(4, "0");
  EXPECT_EQ(Orders(0).goal(), v1::Assignment::GOAL_SAVE_AND_STOP);
  TrainTo(60);
  ExitAll("j");
  Score(6, "9");
  ConfirmDeletions("w");
  EXPECT_THAT(Listed(), ElementsAre("a 10 succeeded", "a 20 succeeded",
                                    "a 30 succeeded", "a 40 succeeded",
                                    "a 50 cancelled", "b 20 succeeded"));
  EXPECT_EQ(State("j"), "succeeded");
  EXPECT_TRUE(Status("j").stopped_early());
  EXPECT_THAT(Checkpoints("j"), ElementsAre(20, 60));
}

TEST_F(EvaluationTest, CancellingSparesRequests) {
  Begin();
  TrainTo(10, {"a", "b"});
  Must(Ask("suite: 'b' checkpoint { step: 10 }"));
  Must(Job("j").Cancel());
  ExitAll("j");
  EXPECT_EQ(Orders(1).goal(), v1::Assignment::GOAL_KILL);
  Tell(1, "exit {}");
  EXPECT_EQ(State("j"), "cancelled");
  EXPECT_THAT(Listed(), ElementsAre("a 10 cancelled", "b 10 running"));
}

}  // namespace
}  // namespace vla::test

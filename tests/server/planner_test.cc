#include "server/slurm/planner.h"

#include <algorithm>

#include "tests/support/testing.h"

namespace vla::test {
namespace {

// Plays Slurm and the core to a planner.
class PlannerTest : public ::testing::Test {
 protected:
  using WorkerState = PoolNeed::Worker::State;

  // Carries out the plan as well.
  AllocationPlanner::Plan After(int64_t milliseconds) {
    planner.OnListed(queue);
    AllocationPlanner::Plan plan = planner.Decide(need, now_ms += milliseconds);
    for (const std::string& id : plan.cancel) {
      planner.OnCancelled(id);
      std::erase_if(queue, [&](const auto& job) { return job.id() == id; });
    }
    if (refusing && plan.ask > 0) planner.OnRefused(now_ms);
    for (int i = 0; i < plan.ask && !refusing; ++i) {
      queue.push_back(Parse<v1::Allocation>(absl::StrCat(
          "state: 'pending' id: '", ++last_id, "' requested_ms: ", now_ms)));
      planner.OnSubmitted(queue.back());
    }
    return plan;
  }

  // The oldest allocation starts, and its worker connects.
  PoolNeed::Worker& Connect() {
    queue[0].set_state("running");
    need.more_nodes = std::max(need.more_nodes - 1, 0);
    return need.workers[queue[0].id()] = {.name = "w"};
  }

  PoolNeed::Worker& BeginWithOneWorker() {
    need.more_nodes = 1;
    After(0);
    return Connect();
  }

  AllocationPlanner planner{Parse<v1::SlurmPool>(
      "max_nodes: 3 idle_seconds: 60 connect_seconds: 100 save_seconds: 30")};
  PoolNeed need;
  std::vector<v1::Allocation> queue;
  bool refusing = false;
  int64_t now_ms = 1'000'000;
  int last_id = 0;
};

TEST_F(PlannerTest, AsksOnceForWhatIsMissingUpToTheLimit) {
  EXPECT_EQ(After(0).ask, 0);
  need.more_nodes = 2;
  EXPECT_EQ(After(0).ask, 2);
  EXPECT_EQ(After(86'400'000).ask, 0);
  need.more_nodes = 9;
  EXPECT_EQ(After(0).ask, 1);
  Connect().busy = true;
  EXPECT_EQ(After(0).ask, 0);
  queue[0].set_state("completing");
  EXPECT_EQ(After(0).ask, 1);
}

TEST_F(PlannerTest, WithdrawsTheNewestRequestsAfterALull) {
  need.more_nodes = 3;
  After(0);
  need.more_nodes = 1;
  EXPECT_THAT(After(0).cancel, IsEmpty());
  EXPECT_THAT(After(AllocationPlanner::kLullMs).cancel, ElementsAre("3", "2"));
  EXPECT_FALSE(After(0).failure);
}

TEST_F(PlannerTest, GivesBackANodeThatNobodyHasNeededForTheIdleTime) {
  PoolNeed::Worker& worker = BeginWithOneWorker();
  After(0);
  EXPECT_THAT(After(59'000).retire, IsEmpty());
  worker.needed = true;
  EXPECT_THAT(After(600'000).retire, IsEmpty());
  worker.needed = false;
  EXPECT_THAT(After(0).retire, IsEmpty());
  EXPECT_EQ(After(60'000).retire.size(), 1);
  worker.state = WorkerState::kLeaving;
  EXPECT_THAT(After(0).cancel, ElementsAre("1"));
}

TEST_F(PlannerTest, JobsSaveBeforeTheEndAndOnlyThenIsTheNodeGivenBack) {
  PoolNeed::Worker& worker = BeginWithOneWorker();
  worker.busy = true;
  queue[0].set_ends_ms(now_ms + 31'000);
  EXPECT_THAT(After(0).retire, IsEmpty());
  EXPECT_EQ(After(1'000).retire.size(), 1);
  worker.state = WorkerState::kLeaving;
  EXPECT_THAT(After(20'000).cancel, IsEmpty());
  worker.busy = false;
  EXPECT_THAT(After(0).cancel, ElementsAre("1"));
}

TEST_F(PlannerTest, GivesBackANodeWhoseWorkerIsBarredOrLost) {
  PoolNeed::Worker& worker = BeginWithOneWorker();
  worker.barred = true;
  EXPECT_EQ(After(0).retire.size(), 1);
  worker = {.name = "w", .state = WorkerState::kGone, .gone_ms = now_ms};
  EXPECT_THAT(After(0).cancel, ElementsAre("1"));
}

TEST_F(PlannerTest, PausesLongerAfterEachRefusal) {
  need.more_nodes = 1;
  refusing = true;
  After(0);
  for (int64_t pause_ms = 5'000; pause_ms < 5'000'000; pause_ms *= 2) {
    EXPECT_EQ(
        After(std::min(pause_ms, AllocationPlanner::kLongestPauseMs) - 1).ask,
        0);
    EXPECT_EQ(After(1).ask, 1);
  }
  EXPECT_TRUE(planner.refused());
  refusing = false;
  After(AllocationPlanner::kLongestPauseMs);
  EXPECT_FALSE(planner.refused());
}

TEST_F(PlannerTest, TriesOneNodeAtATimeWhileWorkersDoNotConnect) {
  need.more_nodes = 3;
  After(0);
  for (v1::Allocation& job : queue) job.set_state("running");
  After(0);
  const AllocationPlanner::Plan plan = After(100'000);
  EXPECT_THAT(plan.cancel, ElementsAre("1", "2", "3"));
  EXPECT_EQ(plan.failure.value().what, "did not connect in 1m40s");
  EXPECT_EQ(After(5'000).ask, 1);
  queue.clear();
  EXPECT_EQ(After(0).failure.value().what, "ended before it connected");
  EXPECT_EQ(After(9'999).ask, 0);
  EXPECT_EQ(After(1).ask, 1);
  EXPECT_EQ(After(60'000).ask, 0);
  Connect();
  EXPECT_EQ(After(0).ask, 2);
  EXPECT_FALSE(planner.workers_fail());
}

TEST_F(PlannerTest, ANodeThatFallsShortIsAFailure) {
  BeginWithOneWorker().shortfall = "found 0 GPUs";
  need.more_nodes = 1;
  const AllocationPlanner::Plan plan = After(0);
  EXPECT_EQ(plan.failure.value().what, "found 0 GPUs");
  EXPECT_EQ(plan.retire.size(), 1);
  EXPECT_EQ(plan.ask, 0);
}

TEST_F(PlannerTest, CountsWhatAnEarlierCoordinatorAskedFor) {
  queue = {Parse<v1::Allocation>("id: '8' state: 'running'"),
           Parse<v1::Allocation>("id: '9' state: 'pending' requested_ms: 50")};
  need.more_nodes = 2;
  need.workers["8"] = {.name = "returning", .state = WorkerState::kAway};
  need.workers["9"] = {
      .name = "of another job 9", .state = WorkerState::kGone, .gone_ms = 10};
  const AllocationPlanner::Plan plan = After(0);
  EXPECT_EQ(plan.ask, 0);
  EXPECT_THAT(plan.cancel, IsEmpty());
}

TEST_F(PlannerTest, ClosingWaitsForSavesUntilItsDeadline) {
  need.more_nodes = 2;
  After(0);
  PoolNeed::Worker& worker = Connect();
  worker.busy = true;
  planner.Close(now_ms + 30'000);
  const AllocationPlanner::Plan plan = After(0);
  EXPECT_THAT(plan.cancel, ElementsAre("2"));
  EXPECT_EQ(plan.retire.size(), 1);
  worker.state = WorkerState::kLeaving;
  EXPECT_EQ(After(29'000).ask, 0);
  EXPECT_THAT(planner.Held(), ElementsAre("1"));
  EXPECT_THAT(After(1'000).cancel, ElementsAre("1"));
}

}  // namespace
}  // namespace vla::test

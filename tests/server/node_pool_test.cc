#include "server/metrics/metrics.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

constexpr char kTwoGpus[] =
    "slots { cores: 4 gpu_uuid: 'GPU-1' gpu_memory_bytes: 40000000000 }"
    "slots { cores: 4 gpu_uuid: 'GPU-2' gpu_memory_bytes: 40000000000 }"
    "labels: 'fast' commands: COMMANDS_OF_OWNER";

// The pool has up to three nodes of two GPUs.
class NodePoolTest : public ::testing::Test, protected Harness {
 protected:
  NodePoolTest() {
    SetPool(
        {Parse<v1::WorkerIdentity>(absl::StrCat("name: 'a node' ", kTwoGpus)),
         3});
  }

  // The worker is named "n" and the allocation's id.
  void Arrive(const std::string& id) {
    Join("n" + id, absl::StrCat("allocation: '", id, "' ", kTwoGpus));
  }

  void Leave(const std::string& worker) {
    Send(worker, Parse<v1::WorkerReport>("leaving {}"));
    Disconnect(worker);
  }

  void Hear(const std::string& allocation, const std::string& error = "") {
    std::vector<v1::Allocation> allocations;
    if (!allocation.empty())
      allocations.push_back(Parse<v1::Allocation>(allocation));
    core().SetPoolNews(allocations, error);
    Commit();
  }

  int MoreNodes() { return core().NeedOfPool().more_nodes; }
  PoolNeed::Worker In(const std::string& id) {
    return core().NeedOfPool().workers.at(id);
  }
};

TEST_F(NodePoolTest, WaitingJobsShareNodesAndKeepThoseThatHaveCome) {
  EXPECT_EQ(MoreNodes(), 0);
  Submit("gang", "resources { ranks: 3 }");
  EXPECT_EQ(MoreNodes(), 2);
  Arrive("1");
  EXPECT_EQ(MoreNodes(), 1);
  EXPECT_TRUE(In("1").needed);
  EXPECT_FALSE(In("1").busy);
  Arrive("2");
  Submit("small");
  EXPECT_THAT(Placed("small"), ElementsAre("n21"));
  EXPECT_EQ(MoreNodes(), 0);
  EXPECT_TRUE(In("2").busy);
}

TEST_F(NodePoolTest, AJobSaysWhatSlurmSays) {
  Submit("j", "resources { ranks: 4 }");
  EXPECT_EQ(Status("j").waiting_for(), "4 GPUs from Slurm");
  Hear("id: '7' state: 'pending' reason: 'Priority'");
  EXPECT_EQ(Status("j").waiting_for(),
            "4 GPUs from Slurm, where job 7 is pending (Priority)");
  Hear("id: '7' state: 'running'");
  EXPECT_THAT(Status("j").waiting_for(), HasSubstr("job 7 is starting"));
  Arrive("7");
  Hear("id: '7' state: 'running'", "sbatch failed");
  EXPECT_EQ(Status("j").waiting_for(), "4 GPUs from Slurm, but sbatch failed");
  EXPECT_THAT(RenderMetrics(core(), now_ms()),
              AllOf(HasSubstr("vla_slurm_allocations{state=\"running\"} 1\n"),
                    HasSubstr("vla_slurm_failing 1\n")));
}

TEST_F(NodePoolTest, AsksForNothingForAJobThatItCanNeverRun) {
  Submit("large", "resources { ranks: 7 }");
  Submit("picky", "resources { labels: 'other' }");
  Submit("hungry", "resources { min_gpu_memory_gb: 80 }");
  EXPECT_EQ(MoreNodes(), 0);
  for (const char* id : {"large", "picky", "hungry"}) {
    EXPECT_THAT(Status(id).waiting_for(),
                AllOf(HasSubstr("can never run it"),
                      HasSubstr("3 nodes of 2 GPUs of 40 GB labelled fast")));
  }
}

TEST_F(NodePoolTest, ALocalWorkerMakesNoJobSettleForLess) {
  Connect("login");
  Submit("auto");
  Submit("cuda", "resources { device: CUDA }");
  Submit("wide", "resources { device: CPU ranks: 4 }");
  for (const char* id : {"auto", "cuda", "wide"}) {
    EXPECT_EQ(State(id), "queued");
    EXPECT_THAT(Placed(id), IsEmpty());
  }
  EXPECT_EQ(MoreNodes(), 2);
}

TEST_F(NodePoolTest, AnElasticJobAsksForWhatItCouldGrowInto) {
  Submit("j",
         "resources { min_ranks: 1 max_ranks: 4 } train { batch_size: 8 }");
  Arrive("1");
  EXPECT_THAT(Placed("j"), ElementsAre("n10", "n11"));
  EXPECT_EQ(MoreNodes(), 1);
}

TEST_F(NodePoolTest, AGangOutlivesOneOfItsNodesWithNoFailure) {
  Arrive("1");
  Arrive("2");
  Submit("j", "resources { ranks: 4 }");
  StartTraining("j", 0);
  Steps("j", 5);
  core().Retire("n1", "near its end");
  Commit();
  EXPECT_EQ(core().OrdersFor("n2").assignments(0).goal(),
            v1::Assignment::GOAL_SAVE_AND_STOP);
  EXPECT_TRUE(In("1").busy);
  Save("j", 5);
  ExitAll("j");
  EXPECT_FALSE(In("1").busy);
  EXPECT_TRUE(In("2").needed);
  EXPECT_EQ(MoreNodes(), 1);
  Leave("n1");
  Arrive("3");
  EXPECT_THAT(Placed("j"), ElementsAre("n20", "n21", "n30", "n31"));
  EXPECT_EQ(Status("j").failures(), 0);
}

TEST_F(NodePoolTest, AnEndedJobIsEvaluatedOnANewNodeAndRemovedWithNone) {
  Arrive("1");
  Submit("j", "evaluation { suites { name: 'a' tabletop {} } }");
  StartTraining("j", 0);
  Steps("j", 100);
  Save("j", 100);
  ExitAll("j");
  Leave("n1");
  const v1::Evaluation evaluation = Must(Job("j").evaluations().Request({}));
  Commit();
  EXPECT_EQ(MoreNodes(), 1);
  Must(Job("j").evaluations().Cancel(evaluation.id()));
  Must(core().Remove(Job("j")));
  Commit();
  EXPECT_EQ(MoreNodes(), 0);
  const v1::WorkerOrders orders = core().OrphanedDeletions();
  ASSERT_EQ(orders.deletions_size(), 1);
  EXPECT_EQ(orders.deletions(0).path(), "/out/j");
}

TEST_F(NodePoolTest, NoticesANodeThatIsLessThanThePoolSays) {
  Join("n1", "allocation: '1' slots { cores: 1 }");
  EXPECT_EQ(In("1").shortfall, "found 0 GPUs, and gpus_per_node is 2");
  Arrive("2");
  EXPECT_EQ(In("2").shortfall, "");
}

}  // namespace
}  // namespace vla::test

#include "worker/train/profiler.h"

#include <set>

#include "nlohmann/json.hpp"
#include "tests/support/engine.h"
#include "worker/train/trace_summary.h"

namespace vla::test {
namespace {

using ::testing::IsSupersetOf;

// As "id: first-last".
std::vector<std::string> WindowsOf(const Recorder& run) {
  std::vector<std::string> windows;
  windows.reserve(run.profiles.size());
  for (const v1::Profile& profile : run.profiles) {
    windows.push_back(absl::StrCat(profile.id(), ": ", profile.first_step(),
                                   "-", profile.last_step(), profile.error()));
  }
  return windows;
}

class ProfilerTest : public ::testing::Test {
 protected:
  // On the CPU, where an order has no warm-up.
  void TrainWith(const std::string& changes, Recorder& recorder,
                 const std::vector<fs::path>& resume_from = {}) {
    const fs::path folder = dir_ / absl::StrCat(++runs_);
    Must(Train(
        {TinyJob(changes), data_, cpu_, recorder, {folder}, resume_from}));
  }

  const SyntheticData data_{TinyJob(), /*with_camera=*/false};
  const Collective cpu_{at::kCPU};
  TempDir dir_;
  int runs_ = 0;
};

TEST_F(ProfilerTest, TracesTheWindowWithItsStepsAndPhases) {
  const Recorder run = TrainAlone(
      TinyJob("profile { wait: 1 warmup: 1 active: 2 }"), data_, dir_.path());
  ASSERT_THAT(WindowsOf(run), ElementsAre("0: 3-4"));
  const v1::Profile& profile = run.profiles[0];
  EXPECT_THAT(NamesIn(dir_ / "profiles"), ElementsAre("steps-3-4-rank-0.json"));
  const auto trace = nlohmann::json::parse(Contents(profile.path()));
  std::set<std::string> names;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") == "X")
      names.insert(event.at("name").get<std::string>());
  }
  EXPECT_THAT(names,
              IsSupersetOf({"step 3", "step 4", "data", "forward", "backward",
                            "reduce", "optimizer", "checkpoint", "aten::add"}));
  EXPECT_THAT(names, AllOf(Not(Contains("step 2")), Not(Contains("step 5"))));
  std::set<bool> places;
  for (const v1::Profile::Operation& operation : profile.operations()) {
    EXPECT_GT(operation.seconds(), 0) << operation.name();
    EXPECT_LT(operation.seconds(), profile.seconds()) << operation.name();
    places.insert(operation.on_gpu());
  }
  EXPECT_EQ(places.size(), TestDevice().is_cuda() ? 2 : 1);
}

TEST_F(ProfilerTest, ChangesNoBitOfAnyFamily) {
  for (const auto& [name, settings] : TinyModels()) {
    v1::Job job = TinyJob("train { steps: 1 batch_size: 2 }");
    *job.mutable_model() = Parse<v1::ModelSettings>(settings);
    if (name == "act") job.mutable_model()->mutable_act()->set_dropout(0.1);
    const SyntheticData data(job, /*with_camera=*/false);
    const Recorder plain = TrainAlone(job, data, dir_ / name / "plain");
    const Recorder traced = TrainAlone(
        Parse("profile { wait: 0 warmup: 0 }", job), data, dir_ / name);
    EXPECT_THAT(WindowsOf(traced), ElementsAre("0: 1-1")) << name;
    EXPECT_TRUE(SameBits(plain.checkpoints.at(0), traced.checkpoints.at(0)));
  }
}

TEST_F(ProfilerTest, AnOrderIsAnsweredOnceAndYieldsToTheWindow) {
  Recorder run;
  run.profile_wanted = Parse<v1::ProfileOrder>("id: 7 steps: 2");
  TrainWith("profile { wait: 1 warmup: 0 active: 1 }", run);
  EXPECT_THAT(WindowsOf(run), ElementsAre("0: 2-2", "7: 3-4"));

  Recorder other;
  other.profile_wanted = Parse<v1::ProfileOrder>("id: 1 steps: 2 rank: 1");
  TrainWith("", other);
  EXPECT_THAT(other.profiles, IsEmpty());
}

TEST_F(ProfilerTest, AStopCutsTheWindowAndAResumeRecordsTheRest) {
  const std::string window = "profile { wait: 0 warmup: 2 active: 3 }";
  Recorder warming;
  warming.stop_at_poll = 1;
  TrainWith(window, warming);
  EXPECT_THAT(warming.profiles, IsEmpty());
  Recorder stopped;
  stopped.stop_at_poll = 2;
  TrainWith(window, stopped, warming.checkpoints);
  EXPECT_THAT(WindowsOf(stopped), ElementsAre("0: 3-3"));
  Recorder resumed;
  TrainWith(window, resumed, {stopped.checkpoints.back()});
  EXPECT_THAT(WindowsOf(resumed), ElementsAre("0: 4-5"));
}

TEST_F(ProfilerTest, SaysWhyThereIsNoTraceAndTrainsOn) {
  Recorder late;
  TrainWith("profile { wait: 5 }", late);
  EXPECT_THAT(late.warnings, ElementsAre(HasSubstr("ends before step 7")));

  Write(dir_ / "2" / "profiles", "a file is in the way");
  Recorder blocked;
  TrainWith("profile {}", blocked);
  EXPECT_THAT(WindowsOf(blocked), ElementsAre(HasSubstr("profiles")));
  EXPECT_EQ(blocked.profiles.at(0).path(), "");
  EXPECT_EQ(blocked.steps.size(), 6);
}

TEST_F(ProfilerTest, EndsATraceThatGrowsTooLarge) {
  Recorder recorder;
  const v1::Job job = TinyJob("profile { wait: 0 warmup: 0 active: 6 }");
  const vla::Run run = {job, data_, cpu_, recorder, {dir_.path()}};
  Profiler profiler(run, /*last_step=*/6, /*max_operations=*/150);
  for (int64_t step = 1; step <= 6; ++step) {
    profiler.BeginStep(step);
    for (int i = 0; i < 100; ++i) at::empty({1});
    profiler.EndStep(step, /*stopping=*/false);
  }
  EXPECT_THAT(WindowsOf(recorder), ElementsAre("0: 1-2"));
}

TEST(TraceSummaryTest, CountsEachMomentOfAThreadOnce) {
  std::vector<std::string> lines;
  for (const v1::Profile::Operation& operation :
       CostliestOperations({{"mm", 0, 30, 1},
                            {"linear", 0, 100, 1},
                            {"copy", 10, 15, 1},
                            {"mm", 30, 50, 1},
                            {"mm", 20, 40, 2},
                            {"gemm", 0, 60, 1, true},
                            {"fill", 5, 6, 1, true}},
                           2)) {
    lines.push_back(absl::StrCat(operation.name(), " ", operation.calls(), " ",
                                 1e9 * operation.seconds()));
  }
  EXPECT_THAT(lines,
              ElementsAre("mm 3 65", "gemm 1 60", "linear 1 50", "fill 1 1"));
}

}  // namespace
}  // namespace vla::test

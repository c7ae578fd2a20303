#include "worker/train/replay.h"

#include "tests/support/engine.h"
#include "tests/support/operations.h"
#include "worker/train/learner.h"

namespace vla::test {
namespace {

// Stands in for CUDA graphs. It replays by running the work again, and fails
// the test if a graph would have done anything else: if the work copies between
// devices, or if its calls are not always the same.
class CheckingRecorder final : public WorkRecorder {
 public:
  explicit CheckingRecorder(int& replays) : replays_(replays) {}

  Work RunAndRecord(const Work& work) override {
    return [this, work, recorded = CallsOf(work)] {
      ++replays_;
      EXPECT_EQ(CallsOf(work), recorded);
    };
  }

 private:
  static std::vector<std::string> CallsOf(const Work& work) {
    std::vector<std::string> calls;
    WatchOperations(work, [&](const Operation& operation) {
      // Whether a gradient is added or copied is decided inside autograd.
      if (operation.nested && operation.name != "aten::add_") return;
      calls.push_back(Describe(operation));
      EXPECT_FALSE(NamesADevice(operation)) << calls.back();
    });
    return calls;
  }

  int& replays_;
};

v1::Job ReplayedJob(const std::string& model, const std::string& changes = "") {
  v1::Job job = TinyJob("train { cuda_graphs: true }");
  *job.mutable_model() = Parse<v1::ModelSettings>(TinyModels().at(model));
  if (model == "act") job.mutable_model()->mutable_act()->set_dropout(0.1);
  return Parse(changes, job);
}

// The losses and gradient norms of three updates. The ranks share out three
// micro-batches, of which the second has a shorter prompt.
std::vector<double> ThreeUpdates(const v1::Job& job, const Collective& ranks,
                                 std::unique_ptr<WorkRecorder> recorder) {
  const SyntheticData data(job, /*with_camera=*/true);
  const auto model = Must(NewModel(job, data));
  const auto learner = Must(Learner::Create(job.train(), *model, ranks));
  model->Initialize(0);
  if (recorder) learner->ReplayPasses(std::move(recorder));
  std::vector<double> numbers;
  for (int64_t step = 0; step < 3; ++step) {
    std::vector<MicroBatch> micro_batches;
    for (int64_t i = ranks.rank(); i < 3; i += ranks.size()) {
      const int64_t sample = 3 * step + (i + 2) % 3;
      const auto seed = static_cast<uint64_t>(sample);
      micro_batches.push_back(
          {model->Prepare(data.Read({&sample, 1}), {&seed, 1}), seed, 1});
    }
    const UpdateResult result =
        learner->Await(learner->Update(micro_batches, 1, {}));
    numbers.insert(numbers.end(), {result.loss, result.grad_norm});
  }
  return numbers;
}

TEST(ReplayTest, EveryModelThatAllowsItLearnsTheSameFromReplays) {
  const Collective alone(TestDevice());
  std::vector<std::string> replayed;
  for (const auto& [name, settings] : TinyModels()) {
    SCOPED_TRACE(name);
    const v1::Job job = ReplayedJob(name);
    const auto model = Must(NewModel(job, SyntheticData(job, true)));
    if (!CheckReplayable(job.train(), *model).ok()) continue;
    replayed.push_back(name);
    const std::vector<double> plain = ThreeUpdates(job, alone, nullptr);
    int replays = 0;
    EXPECT_EQ(
        ThreeUpdates(job, alone, std::make_unique<CheckingRecorder>(replays)),
        plain);
    // pi0.5 spells the state out, so its prompts have many lengths.
    EXPECT_GE(replays, 4);
    if (auto graphs = NewGraphRecorder(TestDevice())) {
      EXPECT_TRUE(
          Close(ThreeUpdates(job, alone, std::move(graphs)), plain, 1e-5));
    }
  }
  EXPECT_THAT(replayed,
              ElementsAre("act", "lingbot", "lingbot_variants", "pi0", "pi05"));
}

TEST(ReplayTest, TwoRanksSumWhatTheyReplay) {
  if (!HasRoomFor(2)) GTEST_SKIP() << "needs two GPUs";
  class Repeater final : public WorkRecorder {
   public:
    Work RunAndRecord(const Work& work) override {
      work();
      return work;
    }
  };
  const v1::Job job = ReplayedJob("lingbot");
  const std::vector<double> plain =
      ThreeUpdates(job, Collective(TestDevice()), nullptr);
  OnRanks(2, [&](const Collective& ranks) {
    EXPECT_TRUE(Close(ThreeUpdates(job, ranks, std::make_unique<Repeater>()),
                      plain, 1e-4));
  });
}

TEST(ReplayTest, RunsShapesBeyondItsLimitUnrecorded) {
  int replays = 0;
  const at::Tensor total = at::zeros({});
  Replayer replayer(
      std::make_unique<CheckingRecorder>(replays),
      [&](const Batch& batch) { total.add_(batch.at("x").sum()); });
  constexpr int64_t kShapes = Replayer::kMaxRecordings + 1;
  for (const double value : {1.0, 10.0}) {
    for (int64_t size = 1; size <= kShapes; ++size)
      replayer.Run({{"x", at::full({size}, value)}});
  }
  EXPECT_EQ(total.item<int64_t>(), 11 * kShapes * (kShapes + 1) / 2);
  EXPECT_EQ(replays, kShapes - 1);
  EXPECT_TRUE(replayer.overflowed());
}

TEST(ReplayTest, AJobIsToldWhatCannotBeReplayed) {
  const TempDir dir;
  const auto train = [&](const v1::Job& job, at::Device device) {
    return TrainAlone(job, SyntheticData(job, false), dir.path(), {}, device);
  };
  EXPECT_THAT(ErrorOf(train(ReplayedJob("lm"), TestDevice()).status),
              HasSubstr("set train.cuda_graphs to false"));
  EXPECT_THAT(ErrorOf(train(ReplayedJob("act", "train { recompute_every: 2 }"),
                            TestDevice())
                          .status),
              HasSubstr("train.recompute_every to 0"));
  EXPECT_THAT(train(ReplayedJob("act"), at::kCPU).warnings,
              ElementsAre(HasSubstr("no effect on a CPU")));
}

TEST(ReplayTest, ResumesWithTheSameBits) {
  const TempDir dir;
  const v1::Job job = ReplayedJob("act", "checkpoint { every_steps: 3 }");
  const SyntheticData data(job, /*with_camera=*/false);
  const Recorder whole = TrainAlone(job, data, dir.path());
  const Recorder resumed =
      TrainAlone(job, data, dir.path(), {whole.checkpoints.at(0)});
  EXPECT_TRUE(SameBits(resumed.checkpoints.at(0), whole.checkpoints.at(1)));
}

}  // namespace
}  // namespace vla::test

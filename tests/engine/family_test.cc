// What must hold for every model family, on the device under test.
#include <cmath>
#include <ranges>
#include <set>

#include "tests/support/engine.h"
#include "worker/train/device.h"
#include "worker/train/export.h"
#include "worker/train/learner.h"

namespace vla::test {
namespace {

// Every family, and its variants: "wall_x" and "wall_x_fast".
std::vector<std::string> Variants() {
  std::set<std::string> names;
  const auto& families = *v1::ModelSettings::descriptor();
  for (int i = 0; i < families.field_count(); ++i)
    names.emplace(families.field(i)->name());
  for (const auto& [name, settings] : TinyModels()) names.insert(name);
  return {names.begin(), names.end()};
}

std::unique_ptr<Model> Load(const fs::path& folder) {
  return Must(Must(Checkpoint::Open(folder)).LoadModel(at::kCPU));
}

class FamilyTest : public ::testing::TestWithParam<std::string> {
 protected:
  static v1::Job Job(const std::string& changes = "") {
    v1::Job job = TinyJob(
        "train { optimizer { lr: 1e-4 } } checkpoint { every_steps: 99 }");
    *job.mutable_model() =
        Parse<v1::ModelSettings>(TinyModels().at(GetParam()));
    return Parse(changes, job);
  }

  const SyntheticData data_{Job(), /*with_camera=*/true};
  TempDir dir_;
};

TEST_P(FamilyTest, TrainsOnTheDeviceAsOnTheCpu) {
  const Recorder on_cpu = TrainAlone(Job(), data_, dir_ / "cpu", {}, at::kCPU);
  Must(on_cpu.status);
  // As on a GPU: through the backend, and reading results a step late.
  Recorder on_device;
  OnRanks(1, [&](const Collective& ranks) {
    Must(Train({Job(),
                data_,
                ranks,
                on_device,
                {dir_ / "device"},
                {},
                /*result_lag=*/1}));
  });
  EXPECT_TRUE(Close(on_device.Losses(), on_cpu.Losses(), 1e-3));
}

TEST_P(FamilyTest, Bf16WithTheFastestKernelsFollowsTheCpu) {
  const Recorder exact =
      TrainAlone(Job("train { steps: 2 }"), data_, dir_ / "cpu", {}, at::kCPU);
  // What a job gets unless it asks for train.deterministic.
  const auto set_up = [device = TestDevice()](bool deterministic) {
    v1::Job job = Job("resources { threads: 1 }");
    job.mutable_resources()->set_device(device.is_cuda() ? v1::Resources::CUDA
                                                         : v1::Resources::CPU);
    job.mutable_train()->set_deterministic(deterministic);
    job.mutable_train()->set_tf32(!deterministic);
    Must(SetUpDevice(job, 0));
  };
  set_up(false);
  const Recorder fast = TrainAlone(Job("train { steps: 2 precision: BF16 }"),
                                   data_, dir_ / "fast");
  set_up(true);
  EXPECT_TRUE(Close(fast.Losses(), exact.Losses(), 0.05));
}

TEST_P(FamilyTest, TwoRanksAgreeWithOne) {
  if (!HasRoomFor(2)) GTEST_SKIP() << "needs two GPUs";
  const Recorder alone = TrainAlone(Job(), data_, dir_ / "one");
  std::array<Recorder, 2> recorders;
  OnRanks(2, [&](const Collective& ranks) {
    Must(Train(
        {Job(), data_, ranks, recorders.at(ranks.rank()), {dir_ / "two"}}));
  });
  EXPECT_TRUE(Close(recorders[0].Losses(), alone.Losses(), 1e-4));
}

TEST_P(FamilyTest, FullShardingWithRecomputationChangesOnlyRounding) {
  for (const auto& [precision, tolerance] :
       {std::pair("FP32", 1e-4), std::pair("BF16", 1e-2)}) {
    const v1::Job job =
        Job(absl::StrCat("train { steps: 3 precision: ", precision, "}"));
    std::array<Recorder, 2> recorders;
    OnRanks(HasRoomFor(2) ? 2 : 1, [&, folder = dir_ / precision](
                                       const Collective& ranks) {
      Must(Train({Parse("train { sharding: FULL recompute_every: 1 }", job),
                  data_,
                  ranks,
                  recorders.at(ranks.rank()),
                  {folder}}));
    });
    const Recorder alone = TrainAlone(job, data_, dir_ / "alone" / precision);
    EXPECT_TRUE(Close(recorders[0].Losses(), alone.Losses(), tolerance));
    EXPECT_TRUE(Close({recorders[0].steps.at(0).grad_norm()},
                      {alone.steps.at(0).grad_norm()}, tolerance));
  }
}

TEST_P(FamilyTest, NothingAfterTheBlocksFeedsThem) {
  v1::Job job = Job("train { steps: 1 sharding: FULL }");
  const auto model = Must(NewModel(job, data_));
  std::vector<nn::Weight> weights = model->Weights();
  while (!weights.empty() && weights.back().block == nullptr)
    weights.pop_back();
  ASSERT_FALSE(weights.empty()) << "it has no blocks";
  // No backward pass through them is planned then, and one would fail.
  for (const nn::Weight& weight : weights) {
    if (!weight.is_parameter) continue;
    auto& group = *job.mutable_train()->mutable_optimizer()->add_groups();
    group.set_match(weight.name);
    group.set_frozen(true);
  }
  EXPECT_THAT(ErrorOf(TrainAlone(job, data_, dir_.path()).status),
              ::testing::AnyOf("ok", HasSubstr("freezes every parameter")));
}

TEST_P(FamilyTest, ResumesWithTheSameBits) {
  const v1::Job job = Job("checkpoint { every_steps: 3 }");
  const Recorder whole = TrainAlone(job, data_, dir_.path());
  const Recorder resumed =
      TrainAlone(job, data_, dir_.path(), {whole.checkpoints.at(0)});
  EXPECT_TRUE(SameBits(resumed.checkpoints.at(0), whole.checkpoints.at(1)));
}

TEST_P(FamilyTest, ChangesEveryParameterAndNoBuffer) {
  const v1::Job job = Job("train { steps: 2 optimizer { weight_decay: 0 } }");
  const Recorder run = TrainAlone(job, data_, dir_.path());
  const TensorMap trained = Load(run.checkpoints.at(0))->Tensors();
  const auto fresh = Must(NewModel(job, data_));
  fresh->Initialize(job.train().seed());
  for (const nn::Weight& weight : fresh->Weights()) {
    EXPECT_EQ(weight.tensor.equal(trained.at(weight.name)),
              !weight.is_parameter || fresh->GroupOf(weight).frozen())
        << weight.name;
  }
}

TEST_P(FamilyTest, OverfitsOneBatch) {
  const v1::Job job = Job("train { optimizer { lr: 4e-3 } }");
  const SyntheticData data(job, /*with_camera=*/false);
  const auto model = Must(NewModel(job, data));
  const Collective alone(TestDevice());
  const auto learner = Must(Learner::Create(job.train(), *model, alone));
  model->Initialize(0);
  const std::vector<uint64_t> seeds = {1, 2};
  const MicroBatch batch = {
      model->Prepare(data.Read(std::vector<int64_t>{0, 1}), seeds), 0, 2};
  constexpr int kSteps = 500;
  std::vector<double> losses(kSteps);
  for (int step = 0; step < kSteps; ++step) {
    const double rate = 1 - static_cast<double>(step) / kSteps;
    losses[step] = learner->Await(learner->Update({batch}, rate, {})).loss;
  }
  EXPECT_LT(losses.back(), 0.02 * losses.front());
}

TEST_P(FamilyTest, LeavesAloneWhatTheJobFreezes) {
  v1::Job job = Job("train { steps: 2 }");
  const auto fresh = Must(NewModel(job, data_));
  fresh->Initialize(job.train().seed());
  std::set<std::string> frozen;
  for (int i = 0; const nn::Weight& weight : fresh->Weights()) {
    if (!weight.is_parameter || ++i % 3 != 0) continue;
    frozen.insert(weight.name);
    auto& group = *job.mutable_train()->mutable_optimizer()->add_groups();
    group.set_match(weight.name);
    group.set_frozen(true);
  }
  const TensorMap trained =
      Load(TrainAlone(job, data_, dir_.path()).checkpoints.at(0))->Tensors();
  for (const nn::Weight& weight : fresh->Weights()) {
    EXPECT_EQ(weight.tensor.equal(trained.at(weight.name)),
              !weight.is_parameter || fresh->GroupOf(weight).frozen() ||
                  frozen.contains(weight.name))
        << weight.name;
  }
}

TEST_P(FamilyTest, ExportsAndImportsTheSameWeights) {
  const fs::path checkpoint =
      TrainAlone(Job("train { steps: 1 }"), data_, dir_ / "first")
          .checkpoints.at(0);
  Must(Export(checkpoint, {.type = at::kFloat}, dir_ / "export"));
  v1::Job job = Job("train { steps: 1 seed: 7 optimizer { lr: 0 } }");
  job.add_pretrained()->set_path(dir_ / "export");
  const Recorder second = TrainAlone(job, data_, dir_ / "second");
  Must(second.status);
  const auto trained = Load(checkpoint);
  for (const fs::path& folder : {dir_ / "export", second.checkpoints.at(0)}) {
    const TensorMap loaded = Load(folder)->Tensors();
    for (const auto& [name, tensor] : trained->Tensors())
      EXPECT_TRUE(tensor.equal(loaded.at(name))) << folder << ": " << name;
  }
}

TEST_P(FamilyTest, LoraTrainsOnlyAdaptersAndExportsThemMerged) {
  const v1::Job job =
      Job("train { steps: 3 optimizer { lr: 1e-2 } lora { rank: 2 } sharding: "
          "FULL }");
  const Recorder run = TrainAlone(job, data_, dir_ / "run");
  Must(run.status);
  const auto adapted = Load(run.checkpoints.at(0));
  const TensorMap trained = adapted->Tensors();
  const auto fresh = Must(NewModel(job, data_));
  fresh->Initialize(job.train().seed());
  int changed = 0;
  for (const auto& [name, tensor] : fresh->Tensors()) {
    if (tensor.equal(trained.at(name))) continue;
    EXPECT_THAT(name, HasSubstr(".lora_"));
    ++changed;
  }
  EXPECT_GT(changed, 0);

  Must(Export(run.checkpoints.at(0), {.type = at::kFloat}, dir_ / "merged"));
  const auto sums = [&](const Model& model) {
    return at::stack(model.LossSums(model.Prepare(
        data_.Read(std::vector<int64_t>{0, 1}), std::vector<uint64_t>(2))));
  };
  EXPECT_LT(RelativeError(sums(*Load(dir_ / "merged")), sums(*adapted)), 1e-4);
}

TEST_P(FamilyTest, PaddingDoesNotReachTheLoss) {
  const auto model = Must(NewModel(Job(), data_));
  model->Allocate(TestDevice());
  model->Initialize(0);
  const auto sums = [&](const Samples& samples) {
    return at::stack(model->LossSums(ToDevice(
        model->Prepare(samples, std::vector<uint64_t>(3)), TestDevice())));
  };
  Samples samples = data_.Read(std::vector<int64_t>{3, 1, 4});
  const at::Tensor clean = sums(samples);
  if (!samples.tensors.contains(kAction)) {
    // Beside longer texts, a sample's is padded.
    EXPECT_LT(RelativeError(sums(data_.Read(std::vector<int64_t>{3})),
                            clean.narrow(1, 0, 1)),
              1e-5);
    EXPECT_LT(RelativeError(sums(data_.Read(std::vector<int64_t>{4})),
                            clean.narrow(1, 2, 1)),
              1e-5);
    return;
  }
  const at::Tensor& padding = samples.tensors.at(PaddingKey(kAction));
  ASSERT_TRUE(padding.any().item<bool>());
  samples.tensors.at(kAction).masked_fill_(padding.unsqueeze(2), NAN);
  EXPECT_TRUE(sums(samples).equal(clean));
}

INSTANTIATE_TEST_SUITE_P(All, FamilyTest, ::testing::ValuesIn(Variants()),
                         [](const auto& tested) { return tested.param; });

}  // namespace
}  // namespace vla::test

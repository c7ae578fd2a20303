// Every way to hold the parameters gives the same updates.
#include "tests/support/engine.h"
#include "tests/support/file_size_limit.h"
#include "worker/nn/layers.h"
#include "worker/train/learner.h"
#include "worker/train/whole_parameters.h"

namespace vla::test {
namespace {

// Each parameter fills a bucket.
class ThreeBuckets : public nn::Module {
 public:
  at::Tensor first = AddParameter("first", {7'000'000}, nn::Constant(0));
  at::Tensor second = AddParameter("second", {7'000'000}, nn::Constant(0));
  at::Tensor third = AddParameter("third", {300'000}, nn::Constant(0));
};

// Two ranks on CPUs share memory, and three send buckets.
class WholeParametersTest : public ::testing::TestWithParam<int> {};

TEST_P(WholeParametersTest, SumsWhateverEachPassTouched) {
  const int size = HasRoomFor(GetParam()) ? GetParam() : 1;
  OnRanks(size, [&](const Collective& ranks) {
    const ThreeBuckets model;
    WholeParameters store(model, Must(ApplyGroups(model, {})), ranks);
    PhaseClock clock(ranks.device());
    const auto sums = [&] {
      std::vector<double> means;
      const at::Tensor whole = store.gradients().clone();
      if (const auto& pair = store.pair()) {
        whole.slice(0, 0, pair->begin()).zero_();
        whole.slice(0, pair->end()).zero_();
        ranks.StartSum(whole)();
      }
      for (const auto& [name, slice] : store.SlicesOf(whole))
        means.push_back(slice.values.mean(at::kDouble).item<double>());
      return means;
    };

    store.BeginUpdate(clock);
    store.BeginPass(/*is_last=*/false);
    (model.first.sum() + model.third.sum()).backward();
    store.BeginPass(/*is_last=*/true);
    // The ranks' last passes complete different buckets.
    (2 * (ranks.rank() == 0 ? model.third : model.second).sum()).backward();
    store.EndUpdate();
    EXPECT_THAT(sums(), ElementsAre(size, 2 * (size - 1), size + 2));

    store.BeginUpdate(clock);
    store.BeginPass(/*is_last=*/true);
    if (ranks.rank() == 0) (model.second.sum() + model.second.sum()).backward();
    store.EndUpdate();
    EXPECT_THAT(sums(), ElementsAre(0, 2, 0));
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, WholeParametersTest, ::testing::Values(2, 3));

constexpr int64_t kChannels = 13;

class Layer final : public nn::Block {
 public:
  at::Tensor Forward(const at::Tensor& x) const {
    return Run({x, {}}, [this](const nn::Tensors& in) {
      ++runs;
      return nn::Tensors{
          {}, in[0] + second_->Forward(first_->Forward(in[0]).tanh())};
    })[1];
  }

  mutable int runs = 0;

 private:
  nn::Linear* first_ = Add<nn::Linear>("first", kChannels, 2 * kChannels);
  nn::Linear* second_ = Add<nn::Linear>("second", 2 * kChannels, kChannels);
};

// Each batch says which layers it passes through.
class Chain final : public Model {
 public:
  Chain() : Model(OneRobot(1)) {
    for (size_t i = 0; i < layers.size(); ++i)
      layers[i] = Add<Layer>(absl::StrCat("layers.", i));
    head_ = Add<nn::Linear>("head", kChannels, 1);
  }

  static MicroBatch BatchFor(const std::vector<int64_t>& route, int seed) {
    return {
        {{"x", at::randn({2, kChannels}, at::detail::createCPUGenerator(seed))},
         {"route", at::tensor(route, at::kLong)},
         {kDatasetKey, at::zeros({2}, at::kLong)}}};
  }

  std::vector<LossTerm> LossTerms() const override { return {{"error"}}; }
  nn::Tensors LossCounts(const Batch& /*batch*/) const override {
    return {at::ones({2})};
  }
  nn::Tensors LossSums(const Batch& batch) const override {
    at::Tensor x = batch.at("x");
    for (int64_t i = 0; i < batch.at("route").numel(); ++i)
      x = layers.at(batch.at("route")[i].item<int64_t>())->Forward(x);
    return {(head_->Forward(x).squeeze(1) - 1).square()};
  }
  Execution execution() const override { return {}; }

  std::array<Layer*, 6> layers = {};

 protected:
  Batch Arrange(Samples samples, std::span<const uint64_t>) const override {
    return samples.tensors;
  }
  at::Tensor PredictNormalized(const Batch&) const override { return {}; }

 private:
  nn::Linear* head_;
};

// The first layer is a frozen encoder, and the third is frozen in part.
v1::TrainSettings Settings(const std::string& changes) {
  return Parse(changes, Parse<v1::TrainSettings>(R"(
      batch_size: 10 micro_batch_size: 2
      optimizer { lr: 1e-2 betas: [0.9, 0.99] max_grad_norm: 1
                  groups { match: "layers.0.*" frozen: true }
                  groups { match: "layers.2.first.*" frozen: true }
                  groups { match: "layers.4.*" lr: 3e-3 weight_decay: 0.1 } })"));
}

std::unique_ptr<Learner> Start(const v1::TrainSettings& settings, Chain& model,
                               const Collective& ranks) {
  auto learner = Must(
      Learner::Create(settings, model, ranks, absl::StrCat(ranks.rank() / 2)));
  const TensorSlices own = learner->State().Weights();
  for (const nn::Weight& weight : model.Weights())
    Must(own.at(weight.name)
             .ReadFrom(StoredTensor::Holding(nn::InitialValues(weight, 0))));
  return learner;
}

// The losses and the gradients' norms, of five passes in each step.
std::vector<double> Learn(const Collective& ranks, const std::string& changes) {
  const std::vector<std::vector<int64_t>> routes = {
      {0, 1, 2, 3, 4, 5}, {1, 1, 4}, {}, {0, 5, 5}, {2, 3}, {0, 1, 2}, {3}};
  Chain model;
  const auto learner = Start(Settings(changes), model, ranks);
  std::vector<double> results;
  for (int step = 0; step < 4; ++step) {
    std::vector<MicroBatch> own;
    for (int i = 5 * step + ranks.rank(); i < 5 * (step + 1); i += ranks.size())
      own.push_back(Chain::BatchFor(routes[i % routes.size()], i));
    const UpdateResult result = learner->Await(learner->Update(own, 1, {}));
    results.insert(results.end(), {result.loss, result.grad_norm});
  }
  return results;
}

class StoreTest : public ::testing::TestWithParam<int> {};

TEST_P(StoreTest, ShardingAndRecomputationChangeOnlyRounding) {
  if (!HasRoomFor(GetParam())) GTEST_SKIP() << "needs more GPUs";
  for (const auto& [precision, tolerance] :
       {std::pair("FP32", 1e-5), std::pair("BF16", 5e-3)}) {
    const std::string common = absl::StrCat("precision: ", precision);
    const std::vector<double> expected =
        Learn(Collective(TestDevice()), common);
    OnRanks(GetParam(), [&, tolerance = tolerance](const Collective& ranks) {
      for (const char* sharding :
           {"NONE", "OPTIMIZER", "FULL", "FULL shard_within_host: true"}) {
        for (const int every : {0, 1, 2}) {
          const std::string changes = absl::StrCat(
              common, " recompute_every: ", every, " sharding: ", sharding);
          EXPECT_TRUE(Close(Learn(ranks, changes), expected, tolerance))
              << changes;
        }
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Ranks, StoreTest, ::testing::Values(1, 2, 3, 4));

TEST(RankPairTest, GivesTheBitsOfRanksThatCannotShareMemory) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "is for CPUs";
  const auto learn = [](bool paired) {
    std::array<std::vector<double>, 2> results;
    OnRanks(2, [&](const Collective& ranks) {
      EXPECT_EQ(RankPair::Form(ranks, 1024, 1).has_value(), paired);
      results.at(ranks.rank()) = Learn(ranks, "");
    });
    EXPECT_EQ(results[0], results[1]);
    return results[0];
  };
  const std::vector<double> together = learn(/*paired=*/true);
  const FileSizeLimit no_shared_memory(1000);
  EXPECT_EQ(learn(/*paired=*/false), together);
}

TEST(RecomputationTest, RunsEveryNthBlockAgainIfAGradientPassesThroughIt) {
  Chain model;
  const Collective alone(TestDevice());
  Start(Settings("recompute_every: 2"), model, alone)
      ->Update({Chain::BatchFor({0, 1, 2, 3, 4, 5}, 0)}, 1, {});
  std::vector<int> runs(model.layers.size());
  std::ranges::transform(model.layers, runs.begin(), &Layer::runs);
  EXPECT_THAT(runs, ElementsAre(1, 1, 2, 1, 2, 1));
}

TEST(ShardedParametersTest, RefusesBlocksOutOfTheirOrder) {
  Chain model;
  const auto learner =
      Start(Settings("sharding: FULL"), model, Collective(TestDevice()));
  EXPECT_THAT(
      [&] { learner->Update({Chain::BatchFor({3, 1}, 0)}, 1, {}); },
      ::testing::ThrowsMessage<c10::Error>(HasSubstr("in their order")));
}

TEST(ShardedParametersTest, GroupsStayInsideUnequalHosts) {
  if (!HasRoomFor(6)) GTEST_SKIP() << "needs six GPUs";
  OnRanks(6, [](const Collective& ranks) {
    const auto groups =
        RankGroups::Form(Settings("sharding: FULL shard_within_host: true"),
                         ranks, ranks.rank() < 4 ? "big" : "small");
    const int first = ranks.rank() / 2 * 2;
    EXPECT_EQ(groups.shards.Sum(ranks.rank()), 2 * first + 1);
    EXPECT_EQ(groups.replicas.Sum(ranks.rank()), ranks.rank() == first ? 6 : 9);
  });
}

}  // namespace
}  // namespace vla::test

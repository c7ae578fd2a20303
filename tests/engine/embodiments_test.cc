#include "worker/models/embodiments.h"
#include "tests/support/engine.h"

namespace vla::test {
namespace {

// What the model sees of a one-step chunk, and what comes back from that.
std::pair<at::Tensor, at::Tensor> RoundTrip(const v1::DataProfile& data,
                                            int64_t dataset,
                                            const at::Tensor& action,
                                            TensorMap samples = {}) {
  const Embodiments embodiments(data);
  const at::Tensor datasets = at::tensor(dataset);
  samples[kAction] = action.view({1, 1, -1});
  samples[PaddingKey(kAction)] = at::zeros({1, 1}, at::kBool);
  const at::Tensor origins = embodiments.Normalize(datasets, samples);
  return {samples.at(kAction).flatten(),
          embodiments.RestoreActions(datasets, origins, samples.at(kAction))
              .flatten()};
}

// An ordinary element, a constant one, and one that is rarely anything but 0.
v1::DataProfile Robot(const std::string& mode) {
  return OneRobot(
      1, Parse<v1::DataProfile>(
             "features { name: 'action' vector { width: 3 normalization: " +
             mode + R"(
      statistics { mean: [4, 5, 0.25] std: [2, 0, 0.5] min: [0, 5, 0] max: [20, 5, 8]
                   q01: [2, 5, 0] q99: [6, 5, 0] } } })"));
}

TEST(EmbodimentsTest, ScalesByModeAndKeepsConstantsTame) {
  const at::Tensor x = at::tensor({10.0F, 5.5F, 8.0F});
  const std::map<std::string, std::vector<float>> expected = {
      {"MEAN_STD", {3, 0.5, 15.5}},
      {"MIN_MAX", {0, 0.5, 1}},
      {"QUANTILES", {3, 0.5, 1}}};
  for (const auto& [mode, values] : expected) {
    const auto [seen, back] = RoundTrip(Robot(mode), 0, x);
    EXPECT_TRUE(seen.equal(at::tensor(values))) << mode;
    EXPECT_TRUE(back.equal(at::tensor({10.0F, 5.0F, 8.0F}))) << mode;
  }
  const auto [seen, back] = RoundTrip(Robot("IDENTITY"), 0, x);
  EXPECT_TRUE(seen.equal(x));
  EXPECT_TRUE(back.equal(x));
  EXPECT_TRUE(RoundTrip(Robot("QUANTILES clip: true"), 0, x)
                  .first.equal(at::tensor({1.0F, 0.5F, 1.0F})));
}

TEST(EmbodimentsTest, EachRobotHasItsOwnPlacesStatisticsAndOrigins) {
  const auto data = Parse<v1::DataProfile>(R"(
      features { name: 'observation.state' vector { width: 2 } }
      features { name: 'action' vector { width: 3 } }
      datasets { features { name: 'action' vector { width: 3 } } }
      datasets {
        features { name: 'observation.state' vector { width: 1 slots: [1] } }
        features { name: 'action' vector {
          width: 2 slots: [2, 0] origins: [0, -1] normalization: MIN_MAX
          statistics { mean: [0, 5] min: [-2, 0] max: [2, 10] } } } })");
  const at::Tensor action = at::tensor({10.0F, NAN, 101.0F});
  const auto [seen, back] = RoundTrip(
      data, 1, action, {{kState, at::tensor({7.0F, 100.0F}).view({1, 1, 2})}});
  EXPECT_TRUE(seen.equal(at::tensor({1.0F, 0.0F, 0.5F})));
  EXPECT_TRUE(back.equal(at::tensor({10.0F, 0.0F, 101.0F})));
  EXPECT_TRUE(RoundTrip(data, 0, at::ones(3)).first.equal(at::ones(3)));
}

}  // namespace
}  // namespace vla::test

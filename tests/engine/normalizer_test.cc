#include "worker/models/normalizer.h"

#include "tests/support/engine.h"

namespace vla::test {
namespace {

// An ordinary element, a constant one, and one that is rarely anything but 0.
Normalizer Make(const std::string& mode) {
  return Normalizer(
      Parse<v1::Feature::Vector>("width: 3 normalization: " + mode + R"(
      statistics { mean: [4, 5, 0.25] std: [2, 0, 0.5] min: [0, 5, 0] max: [20, 5, 8]
                   q01: [2, 5, 0] q99: [6, 5, 0] })"));
}

TEST(NormalizerTest, ScalesByModeAndKeepsConstantsTame) {
  const at::Tensor x = at::tensor({10.0F, 5.5F, 8.0F});
  const std::map<std::string, std::vector<float>> expected = {
      {"MEAN_STD", {3, 0.5, 15.5}},
      {"MIN_MAX", {0, 0.5, 1}},
      {"QUANTILES", {3, 0.5, 1}}};
  for (const auto& [mode, values] : expected) {
    const Normalizer normalizer = Make(mode);
    EXPECT_TRUE(normalizer.Apply(x).equal(at::tensor(values))) << mode;
    EXPECT_TRUE(normalizer.Undo(normalizer.Apply(x))
                    .equal(at::tensor({10.0F, 5.0F, 8.0F})))
        << mode;
  }
  EXPECT_TRUE(Make("IDENTITY").Apply(x).equal(x));
  EXPECT_TRUE(Make("IDENTITY").Undo(x).equal(x));
}

}  // namespace
}  // namespace vla::test

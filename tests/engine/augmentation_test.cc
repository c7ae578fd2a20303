#include "worker/train/augmentation.h"

#include <numeric>

#include "tests/support/engine.h"

namespace vla::test {
namespace {

constexpr int kSize = 20;
constexpr int kSamples = 200;

// Two frames of each sample, whose red is ten times the row and whose green is
// ten times the column.
at::Tensor Augmented(const std::string& settings, uint64_t first_seed = 0) {
  const at::Tensor ramp = (at::arange(kSize) * 10).expand({kSize, kSize});
  Samples samples = {{{"camera", at::stack({ramp.t(), ramp, ramp * 0}, 2)
                                     .to(at::kByte)
                                     .repeat({kSamples, 2, 1, 1, 1})}},
                     std::vector<int64_t>(kSamples)};
  std::vector<uint64_t> seeds(kSamples);
  std::iota(seeds.begin(), seeds.end(), first_seed);
  Augment(Parse<v1::Augmentation>(settings), seeds, samples);
  return samples.tensors.at("camera").to(at::kLong);
}

TEST(AugmentationTest, ColorsAreTorchvisionsRounded) {
  const TensorMap reference =
      Must(ReadSafetensors(SourcePath("tests/reference/colors.safetensors")));
  const auto changes = reference.at("changes").accessor<float, 2>();
  for (int64_t i = 0; i < changes.size(0); ++i) {
    const at::Tensor picture = reference.at("picture").clone();
    ChangeColors({changes[i][0], changes[i][1], changes[i][2], changes[i][3]},
                 picture);
    EXPECT_LT((picture - reference.at("results")[i]).abs().max().item<float>(),
              0.51)
        << "change " << i;
  }
}

TEST(AugmentationTest, EachDependsOnTheSeedAloneAndHoldsForAllFrames) {
  for (const char* setting :
       {"brightness: 0.3", "contrast: 0.3", "saturation: 0.3", "hue: 0.1",
        "crop: 0.3", "shift: 3"}) {
    const at::Tensor pictures = Augmented(setting);
    EXPECT_FALSE(pictures.equal(Augmented(""))) << setting;
    EXPECT_FALSE(pictures.equal(Augmented(setting, 1))) << setting;
    EXPECT_TRUE(pictures[1].equal(Augmented(setting, 1)[0])) << setting;
    EXPECT_TRUE(pictures.select(1, 0).equal(pictures.select(1, 1))) << setting;
  }
}

TEST(AugmentationTest, ShiftsEitherWayAndRepeatsTheEdge) {
  std::set<int64_t> shifts;
  for (const at::Tensor& frames : Augmented("shift: 3").unbind()) {
    const at::Tensor columns = frames[0][0].select(1, 1) / 10;
    const int64_t shift = 10 - columns[10].item<int64_t>();
    shifts.insert(shift);
    EXPECT_TRUE(columns.eq((at::arange(kSize) - shift).clamp(0, kSize - 1))
                    .all()
                    .item<bool>());
  }
  EXPECT_THAT(shifts, ElementsAre(-3, -2, -1, 0, 1, 2, 3));
}

TEST(AugmentationTest, AShiftMayBeAShareOfThePicture) {
  EXPECT_TRUE(Augmented(absl::StrCat("shift_fraction: ", 3.2 / kSize))
                  .equal(Augmented("shift: 3")));
}

TEST(AugmentationTest, CropsNoMoreThanAskedAndKeepsTheProportions) {
  const at::Tensor pictures = Augmented("crop: 0.5").select(1, 0).flatten(1, 2);
  const at::Tensor spans = (pictures.amax(1) - pictures.amin(1)) / 10 + 1;
  EXPECT_TRUE(spans.select(1, 0).equal(spans.select(1, 1)));
  EXPECT_EQ(spans.select(1, 0).min().item<float>(), kSize / 2);
  EXPECT_EQ(spans.select(1, 0).max().item<float>(), kSize);
}

}  // namespace
}  // namespace vla::test

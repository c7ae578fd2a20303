#include "worker/weights/safetensors.h"

#include "tests/support/engine.h"

namespace vla::test {
namespace {

TEST(SafetensorsTest, RoundTripsAnyTypeAndStrides) {
  const TempDir dir;
  const TensorMap tensors = {{"flags", at::arange(3) > 0},
                             {"half", at::randn({3}).to(at::kBFloat16)},
                             {"none", at::zeros({0, 2})},
                             {"scalar", at::full({}, 7, at::kLong)},
                             {"turned", at::randn({2, 3}).t()}};
  Must(WriteSafetensors(tensors, dir / "file"));
  const TensorMap read = Must(ReadSafetensors(dir / "file"));
  for (const auto& [name, tensor] : tensors)
    EXPECT_TRUE(read.at(name).equal(tensor)) << name;

  const auto reader = Must(SafetensorsReader::Open(dir / "file"));
  const at::Tensor target = at::zeros({2, 3}).t();
  Must(reader.ReadInto("turned", target));
  EXPECT_TRUE(target.equal(tensors.at("turned")));
  EXPECT_THAT(
      ErrorOf(reader.ReadInto("turned", target.t())),
      HasSubstr("turned is Float[3, 2], but the model needs Float[2, 3]"));
}

TEST(SafetensorsTest, RefusesEveryTruncationAndSurvivesEveryFlip) {
  const TempDir dir;
  Must(WriteSafetensors({{"a", at::ones({2, 2})}, {"b", at::ones({3})}},
                        dir / "file"));
  const std::string whole = Contents(dir / "file");
  for (int64_t size = 0; size < std::ssize(whole); ++size) {
    const auto cut = ReadSafetensors(Write(dir / "cut", whole.substr(0, size)));
    EXPECT_TRUE(absl::IsDataLoss(cut.status())) << size;
    FlipByte(Write(dir / "flipped", whole), size);
    const auto flipped = ReadSafetensors(dir / "flipped");
    EXPECT_TRUE(flipped.ok() || absl::IsDataLoss(flipped.status())) << size;
  }
}

}  // namespace
}  // namespace vla::test

#include <set>

#include "tests/support/testing.h"
#include "worker/sim/cameras.h"
#include "worker/sim/expert.h"

namespace vla::test {
namespace {

// Returns the reward.
double FollowExpert(Tabletop& scene, const std::function<bool()>& until) {
  double reward = 0;
  for (int step = 0; step < 50 && !until(); ++step)
    reward += scene.Step(ExpertAction(scene));
  return reward;
}

TEST(TabletopTest, TheExpertCarriesTheNamedBlockAndNoOther) {
  std::set<std::string> instructions;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Tabletop scene(1 + static_cast<int>(seed % 3), seed);
    const Tabletop start = scene;
    ASSERT_EQ(FollowExpert(scene, [&] { return scene.succeeded(); }), 1)
        << seed;
    for (size_t i = 0; i < scene.blocks().size(); ++i) {
      EXPECT_EQ(scene.blocks()[i].DistanceTo(start.blocks()[i]) > 0,
                i == scene.named());
    }
    instructions.insert(scene.Instruction());
  }
  EXPECT_EQ(instructions.size(), 3);
}

TEST(TabletopTest, TheExpertCarriesOutEveryInstructionOfAChain) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Tabletop scene(1 + static_cast<int>(seed % 3), seed);
    for (uint64_t link = 0; link < 5; ++link) {
      ASSERT_EQ(FollowExpert(scene, [&] { return scene.succeeded(); }), 1)
          << seed;
      const Tabletop before = scene;
      scene.Continue(link);
      EXPECT_EQ(scene.named() == before.named(), scene.blocks().size() == 1);
      EXPECT_EQ(scene.state(), before.state());
      for (const Vec3 block : scene.blocks())
        EXPECT_GT(block.DistanceTo(scene.pad()), Tabletop::kPadSize);
    }
  }
}

TEST(TabletopTest, DroppingTheBlockOffThePadIsNoSuccess) {
  Tabletop scene(1, 0);
  EXPECT_EQ(FollowExpert(scene, [&] { return scene.held().has_value(); }), 0.5);
  EXPECT_EQ(scene.Step({0, 0, 0, 0}), 0);
  EXPECT_FALSE(scene.succeeded());
  EXPECT_FALSE(scene.held());
}

TEST(TabletopTest, TheSeedFixesThePictures) {
  for (const auto camera : {TabletopCamera::kFixed, TabletopCamera::kWrist}) {
    const auto picture = [&](uint64_t seed) {
      return Photograph(Tabletop(2, seed), camera, 32).Rgb();
    };
    EXPECT_EQ(picture(1), picture(1));
    EXPECT_NE(picture(1), picture(2));
  }
}

}  // namespace
}  // namespace vla::test

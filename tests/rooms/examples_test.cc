#include "worker/rooms/examples.h"

#include <map>
#include <set>

#include "tests/rooms/samples.h"
#include "worker/rooms/boxes.h"
#include "worker/rooms/geometry.h"
#include "worker/rooms/prompt.h"
#include "worker/rooms/wording.h"

namespace vla::rooms {
namespace {

TEST(RoomExamplesTest, KeepsNoneAllOrSomeOfTheOthers) {
  const Scene scene =
      NotchedRoom({CubeAt(-1, -1), CubeAt(1, -1), CubeAt(-1, 1)});
  std::map<size_t, int> counts;
  for (int seed = 0; seed < 3000; ++seed) {
    const Example example = DrawExample(scene, {}, {}, seed);
    ++counts[example.scene.objects.size()];
    EXPECT_EQ(std::ranges::count(example.scene.objects, *example.truth), 0);
  }
  EXPECT_NEAR(counts[0], 300, 60);
  EXPECT_NEAR(counts[1], 1200, 100);
  EXPECT_NEAR(counts[2], 1500, 100);
}

TEST(RoomExamplesTest, UsesTheCataloguesWords) {
  Scene scene = NotchedRoom({CubeAt(0, 0)});
  scene.objects[0].jid = "cube-(0.5)-(1.0)-(1.0)";
  const Catalogue catalogue = {.prompts = {{"cube", {"a block"}}},
                               .simple_descs = {{"Oak cube", "block"}}};
  const Example example =
      DrawExample(scene, catalogue, {.simple_descriptions = true}, 1);
  EXPECT_EQ(example.request, "a block");
  EXPECT_EQ(example.truth->desc, "block");
}

TEST(RoomExamplesTest, MakesWordsWithoutACatalogue) {
  EXPECT_EQ(KindOf("A low, black coffee table with steel legs."),
            "coffee table");
  EXPECT_EQ(KindOf("This table lamp lights any desk"), "table lamp");
  EXPECT_EQ(KindOf("Tall mirror in a gilt frame"), "mirror");
  EXPECT_EQ(KindOf("..."), "object");
  RandomStream random(1);
  std::set<std::string> requests;
  for (int i = 0; i < 50; ++i)
    requests.insert(RequestFrom("A tall and red sofa with legs", random));
  EXPECT_THAT(requests,
              ElementsAre("red sofa", "sofa", "tall red sofa", "tall sofa"));
  EXPECT_EQ(PromptMatch("ÉBÈNE  Bed sofa x", "Ébène daybed"), 0.5);
}

TEST(RoomExamplesTest, TurningKeepsViolations) {
  Object oblique = {
      "Desk", {2, 1, 0.5}, {0.9, 0, 0.9}, {0, 0.38268, 0, 0.92388}};
  const Example example = {NotchedRoom({CubeAt(1.3, 0), oblique})};
  const Violation before = Must(Geometry().Measure(example.scene));
  ASSERT_GT(before.oob * before.mbl, 0);
  for (int quarters = -1; quarters < 4; ++quarters) {
    const Violation after =
        Must(Geometry().Measure(Turned(example, quarters).scene));
    EXPECT_NEAR(after.oob, before.oob, 1e-4);
    EXPECT_NEAR(after.mbl, before.mbl, 1e-4);
  }
  EXPECT_THAT(
      AnswerText(Turned(example, 1).scene.objects[0]),
      HasSubstr(R"([0.0, 0.0, -1.3], "rot": [0.0, 0.70711, 0.0, 0.70711])"));
}

TEST(RoomExamplesTest, AugmentingVariesRoomsAndKeepsObjectsInside) {
  const Scene scene = NotchedRoom({CubeAt(1.5, 0.5)});
  std::set<std::vector<Vec3>> floors;
  std::set<Vec3> sizes;
  for (int seed = 0; seed < 300; ++seed) {
    const Example example = DrawExample(scene, {}, {.augment = true}, seed);
    EXPECT_EQ(example, DrawExample(scene, {}, {.augment = true}, seed));
    EXPECT_EQ(BoxOutside(BoxOf(*example.truth), example.scene), 0);
    floors.insert(example.scene.bounds_bottom);
    sizes.insert(example.truth->size);
  }
  EXPECT_EQ(floors.size(), 4 * 6);
  EXPECT_THAT(sizes.size(), AllOf(testing::Gt(10), testing::Le(25)));
}

TEST(RoomExamplesTest, FindsAShortExampleInBoundedTime) {
  const Scene scene = NotchedRoom(std::vector(kMaxObjects, CubeAt(0, 0)));
  int calls = 0;
  const auto never = [&](const Example&) { return ++calls < 0; };
  EXPECT_THAT(ErrorOf(DrawFittingExample(scene, {}, {}, 1, never)),
              HasSubstr("even with an empty room"));
  EXPECT_LE(calls, kMaxRedraws + 11);
  const auto few = [](const Example& e) { return e.scene.objects.size() <= 5; };
  EXPECT_EQ(Must(Shortened({scene}, few)).scene.objects.size(), 5);
  for (int seed = 0; seed < 10; ++seed)
    EXPECT_TRUE(few(Must(DrawFittingExample(scene, {}, {}, seed, few))));
}

}  // namespace
}  // namespace vla::rooms

#include "worker/rooms/collection.h"

#include <cstdlib>

#include "tests/rooms/samples.h"
#include "worker/rooms/examples.h"
#include "worker/rooms/generator.h"
#include "worker/rooms/geometry.h"
#include "worker/rooms/prompt.h"
#include "worker/rooms/python_json.h"
#include "worker/rooms/scene_file.h"
#include "worker/rooms/wording.h"

namespace vla::rooms {
namespace {

TEST(RoomGeneratorTest, RoomsAreSmallAndMostlyClear) {
  const auto [collection, catalogue] = GenerateRooms(300, 1);
  int clear = 0;
  int notched = 0;
  for (const Room& room : collection.rooms) {
    const Violation violation = Must(Geometry().Measure(room.scene));
    EXPECT_EQ(violation.oob, 0);
    clear += violation.mbl == 0;
    notched += room.scene.bounds_top.size() == 6;
    EXPECT_THAT(room.scene.objects.size(), testing::AnyOf(2, 3, 4));
  }
  EXPECT_THAT(clear, AllOf(testing::Gt(270), testing::Lt(300)));
  EXPECT_NEAR(notched, 100, 30);
  EXPECT_EQ(collection.IndicesOf(Split::kValidation).size(), 30);
  for (const Asset& asset : catalogue.assets) {
    for (const std::string& prompt : catalogue.prompts.at(asset.jid))
      EXPECT_EQ(PromptMatch(prompt, asset.desc), 1) << prompt;
  }
}

TEST(RoomCollectionTest, ReadsWhatTheGeneratorWrote) {
  const TempDir dir;
  const GeneratedRooms made = GenerateRooms(20, 1);
  Must(WriteRooms(made, dir / "rooms"));
  const Collection read = Must(OpenCollection(dir / "rooms"));
  EXPECT_EQ(read.Fingerprint(), made.collection.Fingerprint());
  EXPECT_NE(read.Fingerprint(), GenerateRooms(20, 2).collection.Fingerprint());
  const Catalogue catalogue = Must(OpenCatalogue({dir / "rooms"}, {}));
  EXPECT_EQ(catalogue.Fingerprint(), made.catalogue.Fingerprint());
  EXPECT_EQ(catalogue.assets.size(), made.catalogue.assets.size());

  const Collection bedrooms = Must(OpenCollection(dir / "rooms", {"bedroom"}));
  EXPECT_LT(bedrooms.rooms.size(), 20);
  fs::remove(dir / "rooms/splits/bedroom_splits.json");
  EXPECT_EQ(Must(OpenCollection(dir / "rooms", {"bedroom"})).Fingerprint(),
            bedrooms.Fingerprint());
}

TEST(RoomCollectionTest, HoldsScenesOutOfAPlainFolder) {
  const TempDir dir;
  const std::string scene = PythonJson(ToJson(NotchedRoom({CubeAt(0, 0)})));
  Write(dir / "a.json", scene);
  Write(dir / "empty.json", PythonJson(ToJson(NotchedRoom())));
  Write(dir / "._a.json", "from a Mac");
  EXPECT_EQ(Must(OpenCollection(dir.path())).rooms[0].split, Split::kTrain);
  for (const char* name : {"b.json", "c.json"}) Write(dir / name, scene);
  const Collection all =
      Must(OpenCollection(dir.path(), {.test_fraction = 0.1}));
  EXPECT_EQ(all.empty_scenes, 1);
  for (const Split split : {Split::kTrain, Split::kValidation, Split::kTest})
    EXPECT_EQ(all.IndicesOf(split).size(), 1);
  EXPECT_EQ(Must(OpenCatalogue({}, all)).assets.size(), 1);
  EXPECT_THAT(ErrorOf(OpenCollection(dir.path(), {"attic"})),
              HasSubstr("room_type attic"));
  EXPECT_THAT(ErrorOf(OpenCollection(dir / "none")), HasSubstr("cannot list"));
}

TEST(RoomCollectionTest, RefusesBadSplitsAndCatalogues) {
  const TempDir dir;
  const auto split_error = [&](std::string_view text) {
    Write(dir / "splits/all_splits.json", text);
    return ErrorOf(OpenCollection(dir.path()));
  };
  EXPECT_THAT(split_error(R"({"train": ["a"], "val": ["a"]})"),
              HasSubstr("all_splits.json: val and train both have"));
  EXPECT_THAT(split_error(R"({"train": ["../a"]})"), HasSubstr("bare name"));
  EXPECT_THAT(split_error(R"({"train": ["a"]})"), HasSubstr("which is not in"));
  EXPECT_THAT(split_error("[]"), HasSubstr("names no scene"));
  EXPECT_THAT(split_error(R"({"test": ["a"], "test_instrs": {"a": {"1": 5}}})"),
              HasSubstr("prompt must be a text"));
  Write(dir / (std::string(kCatalogueStem) + ".json"),
        R"({"a": {"summary": "bed", "size": [1]}})");
  EXPECT_THAT(ErrorOf(OpenCatalogue({dir.path()}, {})), HasSubstr("size must"));
  EXPECT_THAT(ErrorOf(OpenCatalogue({.mesh_folder = dir / "none"}, {})),
              HasSubstr("is not a folder"));
}

TEST(RoomCollectionTest, RealScenesGiveExamplesWhoseAnswersParse) {
  const char* chosen = std::getenv("VLA_TEST_DATA");
  const fs::path root =
      (chosen ? chosen : test::SourcePath("../shared/data")) / "respace-ssr";
  if (!Exists(root)) GTEST_SKIP() << "there is no data set at " << root;
  const Collection collection = Must(OpenCollection(root));
  ASSERT_EQ(collection.rooms.size(), 13);
  EXPECT_EQ(Must(OpenCollection(root, {"bedroom"})).rooms.size(), 6);
  for (const Room& room : collection.rooms) {
    for (int seed = 0; seed < 20; ++seed) {
      const Example example =
          DrawExample(room.scene, {}, {.augment = true}, seed);
      const Object answer = Must(ParseAnswer(AnswerText(*example.truth)));
      EXPECT_EQ(answer.pos, example.truth->pos);
      EXPECT_EQ(PromptMatch(example.request, answer.desc), 1);
    }
  }
}

}  // namespace
}  // namespace vla::rooms

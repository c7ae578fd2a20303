#include "absl/strings/str_replace.h"
#include "tests/rooms/samples.h"
#include "worker/rooms/drawing.h"
#include "worker/rooms/prompt.h"
#include "worker/rooms/python_json.h"
#include "worker/rooms/scene_file.h"

namespace vla::rooms {
namespace {

constexpr char kTriangleRoom[] = R"({"note": {"by": "é", "n": 3},
  "bounds_bottom": [[0, 0, 0], [4, 0, 0], [0, 0, 4]],
  "bounds_top": [[0, 3, 0], [4, 3, 0], [0, 3, 4]], "room_type": "den",
  "objects": [{"uuid": 7, "desc": "Café stool", "jid": "a", "pos": [1, 0, 1],
               "rot": [0, 0, 0, 1], "size": [0.4, 0.5, 0.4]}]})";

TEST(RoomPromptTest, HasPythonsSpellingAndBothKeyOrders) {
  const Scene scene = Must(ParseScene(kTriangleRoom));
  EXPECT_EQ(
      UserText({scene, "a lamp"}),
      "<instruction>\n\t<add>a lamp</add>\n</instruction>\n<scenegraph>\n\t"
      R"({"room_type": "den", "bounds_top": [[0.0, 3.0, 0.0], [4.0, 3.0, 0.0], )"
      R"([0.0, 3.0, 4.0]], "bounds_bottom": [[0.0, 0.0, 0.0], [4.0, 0.0, 0.0], )"
      R"([0.0, 0.0, 4.0]], "objects": [{"desc": "Caf\u00e9 stool", "size": )"
      R"([0.4, 0.5, 0.4], "pos": [1.0, 0.0, 1.0], "rot": [0.0, 0.0, 0.0, 1.0]}]})"
      "\n</scenegraph>");
  EXPECT_EQ(AnswerText(scene.objects[0]),
            R"({"desc": "Caf\u00e9 stool", "pos": [1.0, 0.0, 1.0], )"
            R"("rot": [0.0, 0.0, 0.0, 1.0], "size": [0.4, 0.5, 0.4]})");
}

TEST(RoomPromptTest, RefusesAnswersThatMakeNoSense) {
  const std::string good =
      R"({"desc": "bed", "jid": 5, "pos": [7, 0, 0], "rot": [0, 0, 0, 1], "size": [2, 3, 4]})";
  EXPECT_EQ(Must(ParseAnswer(" " + good + "\n")),
            (Object{"bed", {2, 3, 4}, {7, 0, 0}}));
  for (const auto& [from, to] :
       std::vector<std::pair<std::string, std::string>>{
           {"[2,", "[-2,"},
           {"[2,", "[0,"},
           {"[2,", "[1e9,"},
           {"[2,", "[1e999,"},
           {"[2,", "[NaN,"},
           {"[2,", "[\"2\","},
           {"[2,", "[true,"},
           {"[2,", "["},
           {"[7,", "[-1e300,"},
           {"1]", "0]"},
           {"1]", "50]"},
           {"bed", " "},
           {"bed", "\xff"},
           {"bed", "\\ud800"},
           {"}", "} and"},
           {"}", ""},
           {"}", std::string("}\0x", 3)},
           {"5", std::string(5000, '[')}}) {
    EXPECT_FALSE(ParseAnswer(absl::StrReplaceAll(good, {{from, to}})).ok())
        << to;
  }
}

TEST(SceneFileTest, ReadsWhatWindowsWrote) {
  const std::string text =
      "\xEF\xBB\xBF" + absl::StrReplaceAll(kTriangleRoom, {{"\n", "\r\n"}});
  EXPECT_EQ(Must(ParseScene(text)), Must(ParseScene(kTriangleRoom)));
  EXPECT_EQ(ErrorOf(WithObjectAdded(text, CubeAt(1, 1))), "ok");
}

TEST(SceneFileTest, ErrorsNameTheFileAndTheKey) {
  const TempDir dir;
  const auto error = [&](std::string_view from, std::string_view to) {
    return ErrorOf(ReadScene(Write(
        dir / "den.json", absl::StrReplaceAll(kTriangleRoom, {{from, to}}))));
  };
  EXPECT_THAT(error("0.5", "-1"),
              HasSubstr("den.json: objects[0]: size must be [x, y, z]"));
  EXPECT_THAT(error("\"desc\"", "\"name\""), HasSubstr("desc must be"));
  EXPECT_THAT(error("[4, 0, 0]", "[4000, 0, 0]"),
              HasSubstr("bounds_bottom[1]"));
  EXPECT_THAT(error("[0, 3, 0]", "[0, -3, 0]"), HasSubstr("y is up"));
  EXPECT_THAT(error("[0, 3, 0]", "[0, 3, 0], [1, 3, 0]"), HasSubstr("as long"));
  EXPECT_THAT(error("[4, 0, 0]", "[0, 0, 2]"), HasSubstr("outline of a floor"));
  Scene crossed = NotchedRoom();
  std::swap(crossed.bounds_bottom[0], crossed.bounds_bottom[1]);
  EXPECT_THAT(ErrorOf(ParseScene(PythonJson(ToJson(crossed)))),
              HasSubstr("do not cross"));
}

TEST(SceneFileTest, AddingAnObjectKeepsUnknownKeysInPlace) {
  auto json = nlohmann::ordered_json::parse(
      Must(WithObjectAdded(kTriangleRoom, CubeAt(1, 2))));
  EXPECT_EQ(json["objects"][1], ToJson(CubeAt(1, 2)));
  json["objects"].erase(1);
  EXPECT_EQ(json.dump(), nlohmann::ordered_json::parse(kTriangleRoom).dump());

  const Scene full = NotchedRoom(std::vector(kMaxObjects, CubeAt(0, 0)));
  EXPECT_THAT(ErrorOf(WithObjectAdded(PythonJson(ToJson(full)), CubeAt(0, 0))),
              HasSubstr("at most 256"));
}

TEST(RoomDrawingTest, MarksTheNewObjectWhateverTheCaption) {
  const RoomPicture picture = {{NotchedRoom(), "<b>%s\xff\n\xEF\xBF\xBF"},
                               CubeAt(0, 0),
                               std::string(100'000, '\xe2')};
  const std::vector<uint8_t> rgb = DrawRoom(picture).Rgb();
  const size_t centre = size_t{3} * (kRoomPictureWidth + 1) * 200;
  EXPECT_GT(rgb[centre], rgb[centre + 2] + 100);
  EXPECT_EQ(DrawRoomSheet(std::vector(3, picture)).Rgb().size(),
            4 * rgb.size());
  const TempDir dir;
  Must(DrawRoom(picture).WritePng(dir / "room.png"));
  Must(DrawRoomSheet({}).WritePng(dir / "none.png"));
}

}  // namespace
}  // namespace vla::rooms

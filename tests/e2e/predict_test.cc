#include "absl/strings/str_replace.h"
#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

class PredictTest : public ClusterTest {
 protected:
  std::string TrainFile(const fs::path& file, const Arguments& settings) const {
    Up();
    Arguments arguments = {"submit", file};
    for (const std::string& setting : settings)
      arguments.insert(arguments.end(), {"--set", setting});
    return Ask({"wait", Ask(arguments)["id"]})["id"];
  }
};

TEST_F(PredictTest, DrawsViewsFromAJobAndFromItsExport) {
  const fs::path data = WriteRecording(dir_ / "data", {.tasks = {"wave"}});
  const std::string job =
      TrainFile(SourcePath("examples/foreact-tiny.yaml"),
                {"data.datasets.0.path=" + data.string(), "train.steps=12"});
  const Json evaluation = Ask({"evals", job}).at(0);
  for (const char* name :
       {"psnr", "psnr_baseline", "ssim", "ssim_baseline", "flow/sigma/0.5"})
    EXPECT_TRUE(evaluation["values"][name].is_number()) << name;
  EXPECT_THAT(evaluation["media"].dump(), HasSubstr("frames.png"));

  Ask({"data", "frame", data, "--to", "now.png"});
  Ask({"export", job, "--to", "export", "--dtype", "fp32"});
  int count = 0;
  const auto draw = [&](const std::string& model, Arguments more) {
    more.insert(more.begin(),
                {"predict", model, "--image", "primary=now.png", "--text",
                 "wave", "--to", absl::StrCat("goal", ++count)});
    return Contents(Ask(more)["images"]["primary"].get<std::string>());
  };
  const std::string plain = draw(job, {});
  // A PNG's header has its size, which is that of the given picture.
  EXPECT_EQ(plain.substr(0, 24), Contents(dir_ / "now.png").substr(0, 24));
  EXPECT_TRUE(draw("export", {}) == plain);
  EXPECT_FALSE(draw(job, {"--seed", "1"}) == plain);
  EXPECT_FALSE(draw(job, {"--steps", "1"}) == plain);
  EXPECT_FALSE(draw(job, {"--guidance-scale", "9"}) == plain);

  const auto refusal = [&](Arguments more) {
    more.insert(more.begin(), {"predict", job, "--text", "wave", "--to", "no"});
    return Run(more).err;
  };
  EXPECT_THAT(refusal({}), HasSubstr("--image primary=FILE"));
  EXPECT_THAT(refusal({"--image", "side=now.png"}), HasSubstr("no view"));
  EXPECT_THAT(refusal({"--image", "export/config.json"}),
              HasSubstr("config.json"));
  EXPECT_THAT(refusal({"--top-k", "3"}), HasSubstr("leave out --top-k"));
  EXPECT_THAT(refusal({"--steps", "0"}), HasSubstr("at least 1"));
  EXPECT_FALSE(Exists(dir_ / "no"));
}

TEST_F(PredictTest, AddsAnObjectToAUsersScene) {
  const std::string object =
      R"({"desc": "bed", "pos": [2.0, 0.0, 0.0], "rot": [0, 0, 0, 1], "size": [1, 1, 1]})";
  const Json chat = {
      {"messages",
       Json::array({{{"role", "user"}, {"content", "REQUEST"}},
                    {{"role", "assistant"}, {"content", object}}})}};
  const std::string corners = "[-2,Y,-2], [2,Y,-2], [2,Y,2], [-2,Y,2]";
  Write(dir_ / "room.json",
        absl::StrCat(R"({"mine": 7, "room_type": "bedroom", "objects": [],)",
                     R"("bounds_top": [)",
                     absl::StrReplaceAll(corners, {{"Y", "3"}}),
                     R"(], "bounds_bottom": [)",
                     absl::StrReplaceAll(corners, {{"Y", "0"}}), "]}"));
  // It learns one answer by heart, to the very prompt of that room.
  const std::string prompt =
      "<instruction>\\n\\t<add>bed</add>\\n</instruction>\\n<scenegraph>\\n\\t"
      R"({\"room_type\": \"bedroom\", \"bounds_top\": [[-2.0, 3.0, -2.0], )"
      R"([2.0, 3.0, -2.0], [2.0, 3.0, 2.0], [-2.0, 3.0, 2.0]], )"
      R"(\"bounds_bottom\": [[-2.0, 0.0, -2.0], [2.0, 0.0, -2.0], )"
      R"([2.0, 0.0, 2.0], [-2.0, 0.0, 2.0]], \"objects\": []}\n</scenegraph>)";
  Write(dir_ / "chat.jsonl",
        absl::StrReplaceAll(chat.dump(), {{"REQUEST", prompt}}));
  const std::string job =
      TrainFile(SourcePath("examples/respace-tiny.yaml"),
                {"data.datasets=[{path: chat.jsonl}]", "evaluation=null",
                 "train.steps=150", "train.batch_size=1"});

  const Json added = Ask({"predict", job, "--scene", "room.json", "--text",
                          "bed", "--best-of", "4", "--to", "furnished"});
  EXPECT_EQ(added["answers"], 4);
  EXPECT_NEAR(added["delta_oob"].get<double>(), 0.5, 1e-9);
  const Json scene = Json::parse(Contents(dir_ / "furnished/scene.json"));
  EXPECT_EQ(scene["mine"], 7);
  EXPECT_EQ(scene["objects"], Json::array({Json::parse(object)}));
  EXPECT_TRUE(Contents(dir_ / "furnished/scene.png").starts_with("\x89PNG"));

  EXPECT_THAT(Run({"predict", job, "--scene", "room.json", "--text", "bed",
                   "--max-new-tokens", "2"})
                  .err,
              HasSubstr("gave no object"));
  EXPECT_TRUE(Ask({"predict", job, "--text", "bed"})["answer"].is_string());
  EXPECT_THAT(Run({"serve", job, "--port", "0"}).err,
              HasSubstr("vlactl predict"));
  EXPECT_THAT(Run({"export", job, "--to", "adapter", "--adapter"}).err,
              HasSubstr("no adapter"));
}

TEST_F(PredictTest, LeavesActionsToServe) {
  Up();
  EXPECT_THAT(Run({"predict", Train(), "--text", "wave"}).err,
              HasSubstr("vlactl serve"));
}

}  // namespace
}  // namespace vla::test

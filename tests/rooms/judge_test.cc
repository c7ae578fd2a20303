#include "worker/rooms/judge.h"

#include <cmath>

#include "tests/rooms/samples.h"
#include "tests/support/mutation.h"
#include "worker/rooms/prompt.h"
#include "worker/rooms/tally.h"

namespace vla::rooms {
namespace {

// One direction for oak, and another for all else.
class OakEmbedder : public TextEmbedder {
 public:
  absl::StatusOr<std::vector<std::vector<float>>> Embed(
      std::span<const std::string> texts) const override {
    std::vector<std::vector<float>> rows(texts.size(), std::vector<float>(11));
    for (size_t i = 0; i < texts.size(); ++i)
      rows[i][texts[i].starts_with("Oak") ? 1 : 10] = 1;
    return rows;
  }
};

class RoomJudgeTest : public testing::Test {
 protected:
  Verdict Score(const Object& answer,
                const TextEmbedder* with = nullptr) const {
    return Must(Must(Judge::Create(catalogue, with))
                    ->Score(example, AnswerText(answer)));
  }

  OakEmbedder embedder;
  Catalogue catalogue = {.assets = {{"steel", "Steel cube", {1, 1, 1}},
                                    {"small", "Oak cube", {0.5, 0.5, 0.5}},
                                    {"cube", "Oak cube", {1, 1, 1}},
                                    {"hall", "Oak hall", {6, 6, 6}}}};
  Example example = {NotchedRoom({CubeAt(-1, -1)}), "Oak cube", CubeAt(1, -1)};
};

TEST_F(RoomJudgeTest, TheFullRewardNeedsEveryCondition) {
  EXPECT_EQ(Score(CubeAt(-1, 1)).reward, 1);
  EXPECT_EQ(Score(CubeAt(-1, 1), &embedder).reward, 1);
  EXPECT_EQ(Score(CubeAt(-1, -0.5)).reward, 0.2);
  EXPECT_TRUE(Score({"Oak cube", {1, 1.3, 1}}).neutral);
  EXPECT_TRUE(Score({"Steel cube", {1, 1, 1}}).neutral);
  // The asset's text counts, and not the answer's.
  EXPECT_TRUE(Score({"Oak thing", {1, 1, 1}}).neutral);
  EXPECT_FALSE(Score({"Oak thing", {1, 1, 1}}, &embedder).neutral);
  example.request = "cube";
  const Verdict unlike = Score({"Steel cube", {1, 1, 1}}, &embedder);
  EXPECT_EQ(unlike.dss, 0);
  EXPECT_TRUE(unlike.neutral);
  example.truth.reset();
  EXPECT_FALSE(Score({"Steel cube", {1, 2, 1}}, &embedder).neutral);
}

TEST_F(RoomJudgeTest, TheTrueAnswerEarnsItWithSimpleDescriptions) {
  example.truth->desc = "cube";
  EXPECT_EQ(Score(*example.truth).reward, 1);
}

TEST_F(RoomJudgeTest, ShrinkingHidesNoViolation) {
  const Verdict speck = Score({"Oak cube", {0.001, 0.001, 0.001}, {-1, 0, -1}});
  EXPECT_NEAR(speck.charge, 0.5, 1e-9);
  EXPECT_EQ(speck.object->size[0], 0.001);
}

TEST_F(RoomJudgeTest, RetrievesByTextAndSize) {
  const auto retriever = Must(Retriever::Create(catalogue, embedder));
  EXPECT_NE(Must(retriever->Find({"Oak", {6, 6, 6}}))->jid, "hall");
  Scene scene = NotchedRoom({{"Oak", {0.7, 0.7, 0.7}},
                             {"Oak", {0.95, 0.95, 0.95}},
                             {"Oak", {1, 1, 1}},
                             {"Tin", {1, 1, 1}},
                             {.desc = "Tin", .size = {1, 1, 1}, .jid = "own"}});
  Must(retriever->AssignAssets(scene));
  std::vector<std::string> jids(scene.objects.size());
  std::ranges::transform(scene.objects, jids.begin(), &Object::jid);
  EXPECT_THAT(jids, ElementsAre("small", "small", "cube", "steel", "own"));
  catalogue.embeddings["Oak cube"] = {1, 0};
  EXPECT_THAT(ErrorOf(Judge::Create(catalogue, &embedder)),
              HasSubstr("use the encoder that made them"));
}

TEST_F(RoomJudgeTest, MeasuresTheRetrievedMesh) {
  const TempDir dir;
  WriteCubeMesh(dir.path(), "cube");
  catalogue.mesh_folder = dir.path();
  const Verdict verdict = Score(CubeAt(-1, -1), &embedder);
  EXPECT_NEAR(verdict.delta.mbl, std::pow(1.05, 3), 1e-9);
  Tally tally;
  tally.Add(verdict);
  EXPECT_EQ(tally.Metrics().at("geometry_is_boxes"), 0);
  EXPECT_EQ(tally.Metrics().at("scene_delta_mbl_loss"), verdict.delta.mbl);
  const auto judge = Must(Judge::Create(catalogue, &embedder));
  EXPECT_TRUE(judge->Caveats().empty());
  EXPECT_THAT(
      ErrorOf(judge->Score(example, AnswerText({"Tin", {1, 1, 1}, {9, 0, 0}}))),
      HasSubstr("no mesh"));
  EXPECT_THAT(Must(Judge::Create(catalogue, nullptr))->Caveats(),
              test::Contains(HasSubstr("meshes are not used")));
}

TEST_F(RoomJudgeTest, AnAnswerThatDoesNotParseIsTheWorst) {
  const std::vector<std::string> answers = {
      "no", AnswerText({"Oak cube", {100, 100, 100}}),
      AnswerText({"Tin cube", {1, 1, 1}}), AnswerText(CubeAt(-1, -0.5))};
  const auto verdicts =
      Must(Must(Judge::Create(catalogue, nullptr))->ScoreAll(example, answers));
  EXPECT_EQ(verdicts[0].reward, 0);
  EXPECT_FALSE(verdicts[0].neutral);
  EXPECT_LT(verdicts[0].preference, verdicts[1].preference);
  EXPECT_EQ(BestOf(verdicts), 3);

  Tally tally;
  tally.Add(verdicts[0]);
  EXPECT_EQ(tally.Metrics().at("scene_delta_pbl_loss"), 10);
  EXPECT_FALSE(tally.Metrics().contains("txt_pms_score"));
  for (const Verdict& verdict : std::span(verdicts).subspan(1))
    tally.Add(verdict);
  const auto metrics = tally.Metrics();
  EXPECT_NEAR(metrics.at("scene_delta_pbl_loss"), 20.5 / 4, 1e-9);
  EXPECT_GT(metrics.at("box_scene_delta_pbl_loss_parsed"), 1e5);
  EXPECT_EQ(metrics.at("num_valid_instrs_by_json_ratio"), 0.75);
  EXPECT_EQ(metrics.at("box_num_valid_instrs_by_pbl_ratio"), 0.25);
  EXPECT_FALSE(metrics.contains("txt_dss_score"));
}

TEST_F(RoomJudgeTest, DamagedAnswersGiveFiniteMetrics) {
  const auto judge = Must(Judge::Create(catalogue, &embedder));
  const std::string answer = AnswerText(CubeAt(-1.25, -0.75));
  RandomStream random(1);
  Tally tally;
  for (int i = 0; i < test::FuzzRounds(3000); ++i) {
    const Verdict verdict =
        Must(judge->Score(example, test::Mutated(answer, random)));
    EXPECT_GE(verdict.charge, 0);
    tally.Add(verdict);
  }
  EXPECT_EQ(tally.Metrics().size(), 16);
  for (const auto& [name, value] : tally.Metrics())
    EXPECT_TRUE(std::isfinite(value)) << name;
}

}  // namespace
}  // namespace vla::rooms

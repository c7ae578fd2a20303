#include "worker/data/room_set.h"

#include <set>

#include "tests/support/testing.h"
#include "worker/data/job_data.h"
#include "worker/rooms/generator.h"

namespace vla::test {
namespace {

class RoomSetTest : public ::testing::Test {
 protected:
  static absl::StatusOr<std::unique_ptr<JobData>> Open(
      const std::string& dataset, const std::string& data = "") {
    return JobData::Open(Parse<v1::Job>(absl::StrCat(
        "model { lm {} } data { datasets {", dataset, "}", data, "}")));
  }
  std::string Folder(const std::string& rooms = "") const {
    return absl::StrCat("path: '", (dir_ / "rooms").string(), "' rooms {",
                        rooms, "}");
  }

  static const RoomSet& SetOf(const JobData& data) {
    return dynamic_cast<const RoomSet&>(*data.conversations(0));
  }
  static bool Always(const Conversation& /*conversation*/) { return true; }
  static std::string Said(const Turn& turn) {
    return std::get<std::string>(turn.parts.at(0));
  }

  TempDir dir_;
};

TEST_F(RoomSetTest, TrainsOnNoRoomOfValidationOrTest) {
  Must(rooms::WriteRooms(rooms::GenerateRooms(20, 0), dir_ / "rooms"));
  for (const std::string& dataset :
       {std::string("rooms { generate: 20 }"), Folder()}) {
    const auto data = Must(Open(dataset));
    EXPECT_EQ(data->profile().training_samples(), 16);
    EXPECT_THAT(data->profile().datasets(0).validation_episodes(),
                ElementsAre(1, 11));
    EXPECT_THAT(SetOf(*data).test_rooms(), ElementsAre(2, 12));
  }
}

TEST_F(RoomSetTest, WithoutSplitsTheJobMustHoldRoomsOut) {
  Must(rooms::WriteRooms(rooms::GenerateRooms(20, 0), dir_ / "rooms"));
  Must(RemoveAll(dir_ / "rooms/splits"));
  EXPECT_THAT(ErrorOf(Open(Folder())), HasSubstr("data.validation_fraction"));
  const auto before = Must(Open(Folder(), "validation_fraction: 0.25"));
  EXPECT_EQ(before->profile().training_samples(), 15);
  Replace(dir_ / "rooms/scenes/room-000000.json", "2.6", "2.7");
  EXPECT_NE(Must(Open(Folder(), "validation_fraction: 0.25"))
                ->profile()
                .fingerprint(),
            before->profile().fingerprint());
}

TEST_F(RoomSetTest, AnExerciseDependsOnItsSeedAndIsAugmentedOnlyForTraining) {
  const auto plain = Must(Open("rooms { generate: 10 }"));
  const auto augmented = Must(Open("rooms { generate: 10 augment: true }"));
  const auto prompts = [](const JobData& data, bool for_training) {
    std::vector<std::string> texts(20);
    for (size_t seed = 0; seed < texts.size(); ++seed)
      texts[seed] =
          Said(Must(SetOf(data).MakerOf(0, for_training)(seed, Always))
                   .conversation[0]);
    return texts;
  };
  const std::vector<std::string> drawn = prompts(*plain, true);
  EXPECT_GT(std::set(drawn.begin(), drawn.end()).size(), 5);
  EXPECT_EQ(prompts(*augmented, false), drawn);
  EXPECT_NE(prompts(*augmented, true), drawn);
}

TEST_F(RoomSetTest, TheGraderRanksAnswersByTheJobsReward) {
  const std::string outside =
      R"({"desc": "x", "pos": [50, 0, 0], "rot": [0, 0, 0, 1], "size": [1, 1, 1]})";
  const auto grades = [&](const std::string& reward) {
    const auto data =
        Must(Open("rooms { generate: 10 reward {" + reward + "} }"));
    const Exercise exercise = Must(SetOf(*data).MakerOf(0, true)(1, Always));
    return Must(exercise.grader(std::vector<std::string>{
        Said(exercise.conversation[1]), outside, "a bed"}));
  };
  const std::vector<Grade> usual = grades("");
  EXPECT_THAT(usual, ElementsAre(::testing::Field(&Grade::reward, 1),
                                 ::testing::Field(&Grade::neutral, true),
                                 ::testing::Field(&Grade::reward, 0)));
  EXPECT_GT(usual[0].preference, usual[1].preference);
  EXPECT_GT(usual[1].preference, usual[2].preference);
  EXPECT_EQ(
      grades("max_delta_pbl: 99 min_pms: -1 max_size_distance: 99")[1].reward,
      1);
}

TEST_F(RoomSetTest, ErrorsNameTheKey) {
  const auto data = Must(Open("rooms { generate: 10 text_model: '" +
                              dir_.path().string() + "' }"));
  EXPECT_THAT(ErrorOf(SetOf(*data).judge()), HasSubstr("rooms.text_model"));
  EXPECT_THAT(ErrorOf(SetOf(*data).MakerOf(0, true)(
                  1, [](const Conversation&) { return false; })),
              AllOf(HasSubstr("room-000000.json"), HasSubstr("max_length")));
}

}  // namespace
}  // namespace vla::test

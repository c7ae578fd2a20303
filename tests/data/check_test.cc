#include <cmath>

#include "tests/data/dataset_fixture.h"
#include "tests/support/pictures.h"
#include "worker/data/decoder.h"
#include "worker/inspect/inspect.h"

namespace vla::test {
namespace {

using ::testing::UnorderedElementsAre;
using Texts = std::vector<std::string>;

class CheckTest : public DatasetTest {
 protected:
  // With nothing to warn of, unless `recording` adds it.
  void MakeSound(Recording recording = {}) {
    recording.gripper = [](int, int frame) {
      return static_cast<float>(frame % 2);
    };
    if (recording.tasks.empty()) recording.tasks = {"push"};
    Make(recording);
  }
  Texts Report(const std::string& key, bool deep = false) const {
    return CheckDataset(root_, deep)[key];
  }
};

TEST_F(CheckTest, FindsNothingInASoundSet) {
  for (const char* version : {"v2.1", "v3.0"}) {
    MakeSound({.version = version, .cameras = {{"a", "mpeg4"}, {"b", "png"}}});
    EXPECT_EQ(CheckDataset(root_, /*deep=*/true).dump(),
              R"({"episodes":3,"frames":29,"decoded_frames":58,)"
              R"("errors":[],"warnings":[]})");
  }
}

TEST_F(CheckTest, TakesEachDataSetOfAFolder) {
  MakeSound();
  fs::copy(root_, dir_ / "copy", fs::copy_options::recursive);
  fs::remove(Video(0));
  const Record report = CheckDataset(dir_.path(), /*deep=*/false);
  EXPECT_GT(report["episodes"], 3);
  EXPECT_THAT(Texts(report["errors"]),
              ElementsAre(::testing::StartsWith("set: ")));
}

TEST_F(CheckTest, ReportsAllErrorsInOnePass) {
  MakeSound({.lengths = {4, 5, 6, 7, 8, 9},
             .edit_row =
                 [](int episode, int frame, Record& row) {
                   if (episode >= 4 && frame == 2) row["action"][1] = NAN;
                   if (episode == 3) row["task_index"] = 7;
                 },
             .edit_entry = [](int, Record& entry) { entry.erase("tasks"); }});
  fs::resize_file(Data(0), fs::file_size(Data(0)) - 100);
  fs::remove(Video(0));
  Write(Data(1), "version https://git-lfs.github.com/spec/v1\n");
  WriteVideo(Video(4), "mpeg4", {1, 2, 3});
  const Texts errors = Report("errors");
  EXPECT_THAT(
      errors,
      UnorderedElementsAre(
          AllOf(HasSubstr("episode 0"), HasSubstr("not a whole Parquet")),
          AllOf(HasSubstr("episode 0"), HasSubstr("0.mp4")),
          AllOf(HasSubstr("episode 1"), HasSubstr("Git LFS pointer")),
          AllOf(HasSubstr("episode 3"), HasSubstr("task_index 7")),
          AllOf(HasSubstr("episode 4"), HasSubstr("has 3 frames")),
          HasSubstr("episode 4: element 1 of frame 2 is NaN"),
          HasSubstr("episode 5: element 1 of frame 2 is NaN")));
  const Record info = Must(DescribeDataset(root_));
  EXPECT_EQ(info["episodes"], 4);
  EXPECT_EQ(info["errors"].size(), errors.size());
}

TEST_F(CheckTest, NamesTheEpisodesOfADamagedSharedFile) {
  for (const char* name : {"data/chunk-000/file-000.parquet",
                           "meta/episodes/chunk-000/file-000.parquet"}) {
    MakeSound({.version = "v3.0",
               .edit_info = [](Record& info) { info["total_episodes"] = 3; }});
    fs::resize_file(root_ / name, fs::file_size(root_ / name) - 100);
    EXPECT_THAT(Report("errors"),
                ElementsAre(AllOf(HasSubstr("episodes 0-2"), HasSubstr(name))));
  }
  fs::remove_all(root_);
  EXPECT_THAT(Report("errors"), ElementsAre(HasSubstr("there is no data set")));
}

TEST_F(CheckTest, OnlyADeepCheckDecodesEveryFrame) {
  MakeSound({.cameras = {{kCamera, "png"}},
             .edit_row = [](int episode, int frame, Record& row) {
               if (episode == 1 && frame == 11)
                 row[kCamera].get_binary().resize(60);
             }});
  EXPECT_THAT(Report("errors"), IsEmpty());
  EXPECT_THAT(Report("errors", /*deep=*/true),
              ElementsAre(AllOf(HasSubstr("episode 1"), HasSubstr("row 11"))));
}

TEST_F(CheckTest, StatisticsNeedNoFrameToBeDecoded) {
  MakeSound({.lengths = {9}, .cameras = {{kCamera, "libopenh264"}}});
  const Record before = Must(DescribeDataset(root_));
  std::string bytes = Contents(Video(0));
  const size_t start = bytes.find("mdat") + 4;
  const size_t size = bytes.rfind("moov") - 4 - start;
  Write(Video(0), bytes.replace(start, size, size, '\xFF'));
  EXPECT_EQ(Must(DescribeDataset(root_)), before);
  EXPECT_THAT(Report("errors"),
              ElementsAre(HasSubstr("cannot decode frame 0")));
}

TEST_F(CheckTest, WarnsOfFlatDimensionsAndTheirOutliers) {
  MakeSound({.lengths = {150, 150},
             .cameras = {},
             .edit_row =
                 [](int episode, int frame, Record& row) {
                   const double noise = 1e-5 * std::sin(frame);
                   row["action"] = {7, 7, noise,
                                    episode == 1 && frame == 9 ? 5 : noise,
                                    frame};
                   row["next.reward"] = frame == 1 ? NAN : 0.0;
                 },

             .edit_info =
                 [](Record& info) { info["features"]["next.reward"] = {}; }});
  EXPECT_THAT(Report("errors"), IsEmpty());
  EXPECT_THAT(Report("warnings"),
              UnorderedElementsAre(
                  HasSubstr("learns nothing of dimensions 0-1"),
                  HasSubstr("action is nearly constant in dimension 2,"),
                  AllOf(HasSubstr("dimension 3 of action"),
                        HasSubstr("episode 1, frame 9 has 5,")),
                  AllOf(HasSubstr("next.reward"), HasSubstr("NaN"))));
}

TEST_F(CheckTest, WarnsOfBlackAndFrozenCameras) {
  MakeSound(
      {.lengths = {30, 31, 32, 33, 40}, .stamp = [](int episode, int frame) {
         if (episode == 1 || (episode == 3 && frame == 20)) return kBlack;
         return Stamp(episode, episode == 2
                                   ? 0
                                   : std::min(frame, episode == 4 ? 15 : 99));
       }});
  const auto black = HasSubstr("is black throughout episode 1");
  const auto frozen = HasSubstr("does not change in episode 2");
  EXPECT_THAT(Report("warnings"), ElementsAre(black, frozen));
  EXPECT_THAT(
      Report("warnings", /*deep=*/true),
      ElementsAre(black, frozen, HasSubstr("black in frame 20 of episode 3"),
                  HasSubstr("in frames 15-39 of episode 4")));
}

TEST_F(CheckTest, ASampleFindsTheOneBlackEpisodeAmongMany) {
  MakeSound({.version = "v3.0",
             .lengths = std::vector(150, 4),
             .stamp = [](int episode, int frame) {
               return episode == 121 ? kBlack : Stamp(episode, frame);
             }});
  EXPECT_THAT(Report("warnings"), ElementsAre(HasSubstr("episode 121")));
  EXPECT_LT(CheckDataset(root_, false)["decoded_frames"], 150);
}

TEST_F(CheckTest, WarnsOfCopiedVideosAndEmptyTasks) {
  MakeSound({.lengths = {12, 12, 5}, .tasks = {"push", " "}});
  fs::copy_file(Video(0), Video(1), fs::copy_options::overwrite_existing);
  EXPECT_THAT(Report("warnings"),
              ElementsAre("the task text is empty in episode 1",
                          HasSubstr("1.mp4 seems to be a copy of")));
}

TEST_F(CheckTest, ComputesQuantilesFromTheRowsAndReportsStoredOnes) {
  MakeSound({.lengths = {900, 100},
             .cameras = {},
             .edit_row = [](int episode, int frame, Record& row) {
               row["action"] = Record::array(
                   {episode == 0 ? frame / 90.0 : 40 + frame / 10.0});
             }});
  EXPECT_NEAR(
      Must(DescribeDataset(root_))["features"][1]["statistics"]["q99"][0],
      48.901, 1e-4);
  const fs::path file = Write(root_ / "meta/stats.json",
                              R"({"action": {"mean": [9], "q99": [48.8]}})");
  EXPECT_THAT(Report("warnings"), IsEmpty());
  // The mean of the two episodes' quantiles.
  Replace(file, "48.8", "13.9");
  Write(root_ / "meta/episodes_stats.jsonl",
        R"({"episode_index": 1, "stats": {"action": {"mean": [5]}}})");
  EXPECT_THAT(
      Report("warnings"),
      ElementsAre(
          HasSubstr(
              "q99 of action is 13.9 in dimension 0, but the rows give 48.9"),
          HasSubstr("the statistics of episode 1")));
}

TEST_F(CheckTest, ReportsStoredStatisticsOfPixelsAndOfSharedLists) {
  MakeSound({.version = "v3.0", .edit_entry = [](int, Record& entry) {
               entry["stats/action/mean"] = {0.0, 4.0, 0.44};
             }});
  Write(root_ / "meta/stats.json",
        R"({"observation.images.top": {"mean": [[[0.4]]], "std": [[[0]]]}})");
  EXPECT_THAT(Report("warnings"),
              ElementsAre(HasSubstr("std of observation.images.top is 0"),
                          AllOf(HasSubstr("of episode 1 in"),
                                HasSubstr("likewise episode 2"))));
}

TEST_F(CheckTest, WritesTheFrameThatTrainingReads) {
  MakeSound(
      {.version = "v3.0", .cameras = {{kCamera, "mpeg4"}, {"wrist", "mpeg4"}}});
  Write(root_ / "videos/wrist/0-0.mp4", "");
  const auto write = [&](const FramePlace& place) {
    return ErrorOf(WriteFrame(root_, place, dir_ / "frame.png"));
  };
  ASSERT_EQ(write({1, 12, "top"}), "ok");
  const auto dataset =
      Open({.camera = [](const std::string& name) { return name == kCamera; }});
  Decoder decoder;
  EXPECT_EQ(PixelCrc(Must(decoder.DecodePicture(Contents(dir_ / "frame.png")))),
            PixelCrc(Must(dataset->NewFrameReader()->Read(kCamera, 1, 12))));
  EXPECT_THAT(write({1, 14, kCamera}), HasSubstr("but frames 0-13"));
  EXPECT_THAT(write({3, 0, kCamera}), HasSubstr("but episodes 0-2"));
  EXPECT_THAT(write({1, 0, "wrist"}), HasSubstr("not a whole MP4"));
  for (const char* camera : {"", "left"})
    EXPECT_THAT(write({1, 0, camera}),
                HasSubstr("one of observation.images.top, wrist"));
}

}  // namespace
}  // namespace vla::test

#include "worker/data/dataset.h"

#include <cmath>

#include "absl/strings/str_replace.h"
#include "common/base/random.h"
#include "tests/support/recording.h"
#include "tests/support/testing.h"
#include "worker/data/path_template.h"
#include "worker/data/picture_cache.h"

namespace vla::test {
namespace {

// Reads in order, and then shuffled.
void ExpectEveryRowHasItsOwnFrame(const Dataset& dataset,
                                  const Recording& recording) {
  std::vector<std::pair<size_t, int>> rows;
  for (size_t episode = 0; episode < recording.lengths.size(); ++episode) {
    ASSERT_EQ(dataset.episodes().at(episode).length,
              recording.lengths[episode]);
    for (int frame = 0; frame < recording.lengths[episode]; ++frame) {
      rows.emplace_back(episode, frame);
    }
  }
  const Column state =
      Must(dataset.ReadColumns({"observation.state"})).begin()->second;
  const auto reader = dataset.NewFrameReader();
  const int64_t count = std::ssize(rows);
  for (int64_t i = 0; i < 2 * count; ++i) {
    const int64_t row = i < count ? i : Permutation(count, 1)[i - count];
    const auto [episode, frame] = rows[row];
    EXPECT_THAT(std::span(&state.values.at(2 * row), 2),
                ElementsAre(episode, frame));
    for (const auto& [camera, encoder] : recording.cameras) {
      EXPECT_EQ(ReadStamp(Must(reader->Read(camera, episode, frame))),
                Stamp(static_cast<int64_t>(episode), frame))
          << camera;
    }
  }
}

class DatasetTest : public ::testing::Test {
 protected:
  std::unique_ptr<Dataset> Check(const Recording& recording) {
    auto dataset =
        Must(OpenLeRobotDataset(WriteRecording(dir_.path(), recording)));
    ExpectEveryRowHasItsOwnFrame(*dataset, recording);
    return dataset;
  }
  std::string OpenError() { return ErrorOf(OpenLeRobotDataset(dir_.path())); }
  fs::path Video(int episode) const {
    return dir_ / "videos" / kCamera / absl::StrCat(episode, ".mp4");
  }

  TempDir dir_;
};

class DatasetVersionTest : public DatasetTest,
                           public ::testing::WithParamInterface<const char*> {};

TEST_P(DatasetVersionTest, PairsRowsWithFramesOfEveryCodec) {
  const auto dataset = Check({.version = GetParam(),
                              .lengths = {9, 23, 1, 6},
                              .cameras = {{"av1", "libaom-av1"},
                                          {"h264", "libopenh264"},
                                          {"reordered", "mpeg4"},
                                          {"pictures", "png"}}});
  EXPECT_THAT(dataset->warnings(), IsEmpty());
  EXPECT_EQ(dataset->contents().features_size(), 6);
  EXPECT_EQ(dataset->contents().features(2).camera().width(), kFrameWidth);
}

TEST_P(DatasetVersionTest, NeedsNoCamera) {
  Check({.version = GetParam(), .cameras = {}});
}

TEST_P(DatasetVersionTest, PairsByPositionWhenTimestampsDrift) {
  EXPECT_THAT(
      Check({.version = GetParam(), .drift = 0.03})->warnings(),
      ElementsAre(HasSubstr("up to 0.39 s off the 10 fps grid (episode 1)")));
}

TEST_P(DatasetVersionTest, SpareFramesAreFineOnlyWithRegularTimestamps) {
  Check({.version = GetParam(), .extra_frames = 2});
  WriteRecording(dir_.path(),
                 {.version = GetParam(), .drift = 0.03, .extra_frames = 2});
  EXPECT_THAT(OpenError(),
              AllOf(HasSubstr("episode 0"), HasSubstr("has 9 rows"),
                    HasSubstr(".mp4 has 11 frames")));
}

INSTANTIATE_TEST_SUITE_P(All, DatasetVersionTest,
                         ::testing::Values("v2.0", "v2.1", "v3.0"),
                         [](const auto& tested) {
                           return absl::StrReplaceAll(tested.param,
                                                      {{".", "_"}});
                         });

TEST_F(DatasetTest, RoundsAClipsStartToAFrame) {
  Check({.version = "v3.0", .clip_error = 0.0004});
  Check({.version = "v3.0", .clip_error = -0.0004});
}

TEST_F(DatasetTest, ReadsMetadataSavedOnWindows) {
  WriteRecording(dir_.path());
  for (const char* name : {"meta/info.json", "meta/episodes.jsonl"}) {
    Replace(dir_ / name, "\n", "\r\n");
    Write(dir_ / name, "\xEF\xBB\xBF" + Contents(dir_ / name) + "\r\n");
  }
  ExpectEveryRowHasItsOwnFrame(*Must(OpenLeRobotDataset(dir_.path())), {});
}

TEST_F(DatasetTest, GoesByTheFilesAndSaysSo) {
  WriteRecording(dir_.path(),
                 {.cameras = {{kCamera, "mpeg4"}, {"absent", "mpeg4"}}});
  fs::remove_all(dir_ / "videos/absent");
  Replace(dir_ / "meta/episodes.jsonl", "14", "15");
  const auto dataset = Must(OpenLeRobotDataset(dir_.path()));
  ExpectEveryRowHasItsOwnFrame(*dataset, {});
  EXPECT_THAT(dataset->warnings(),
              ElementsAre(HasSubstr("gives episode 1 15 rows"),
                          HasSubstr("absent is declared")));
}

TEST_F(DatasetTest, RefusesMissingFrames) {
  WriteRecording(dir_.path(), {.extra_frames = -1});
  EXPECT_THAT(OpenError(), HasSubstr("0.mp4 has 8 frames"));
}

TEST_F(DatasetTest, RefusesRowsThatWereTrimmedWithoutTheirVideo) {
  WriteRecording(dir_.path(), {.extra_frames = 3, .first_frame_index = 3});
  EXPECT_THAT(OpenError(), HasSubstr("cannot be paired"));
}

TEST_F(DatasetTest, NeverTakesAFrameFromTheNextEpisode) {
  // Each clip lacks its last frame, but the file as a whole is long enough.
  const TempDir longer;
  WriteRecording(longer.path(), {.version = "v3.0", .lengths = {8, 20}});
  WriteRecording(dir_.path(),
                 {.version = "v3.0", .lengths = {9, 14}, .extra_frames = -1});
  fs::copy(longer / "videos", dir_ / "videos",
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  EXPECT_THAT(OpenError(), HasSubstr("8 frames before those of episode 1"));
}

TEST_F(DatasetTest, LeavesDepthOut) {
  WriteRecording(dir_.path());
  Replace(dir_ / "meta/info.json", R"("dtype": "video")",
          R"("dtype": "video", "info": {"is_depth_map": true})");
  const auto dataset = Must(OpenLeRobotDataset(dir_.path()));
  EXPECT_EQ(dataset->contents().features_size(), 2);
  EXPECT_THAT(dataset->warnings(), ElementsAre(HasSubstr("records depth")));
}

TEST_F(DatasetTest, NamesTheDamagedFileAndEpisode) {
  WriteRecording(dir_.path());
  fs::resize_file(Video(2), fs::file_size(Video(2)) / 2);
  EXPECT_THAT(OpenError(), AllOf(HasSubstr("episode 2"),
                                 HasSubstr("2.mp4: not a whole MP4")));
  fs::remove(Video(1));
  EXPECT_THAT(OpenError(),
              AllOf(HasSubstr("episode 1"), HasSubstr("1.mp4: No such file")));
  Write(dir_ / "data/chunk-001/episode_000002.parquet",
        "version https://git-lfs");
  EXPECT_THAT(OpenError(),
              AllOf(HasSubstr("episode 2"), HasSubstr("not a whole Parquet")));
  Write(dir_ / "meta/episodes.jsonl", "{\"episode_index\": 0}\n{\"episode_ind");
  EXPECT_THAT(OpenError(), HasSubstr("episodes.jsonl:2: not valid JSON"));
  Replace(dir_ / "meta/info.json", "v2.1", "v1.6");
  EXPECT_THAT(OpenError(), HasSubstr("info.json: the key codebase_version"));
  Write(dir_ / "meta/info.json", "{\"a\":" + std::string(100'000, '['));
  EXPECT_THAT(OpenError(), HasSubstr("info.json: "));
  fs::remove(dir_ / "meta/info.json");
  EXPECT_THAT(OpenError(), HasSubstr("is not a LeRobot data set"));
}

TEST_F(DatasetTest, RefusesValuesThatAreNotFinite) {
  WriteRecording(dir_.path(), {.gripper = [](int episode, int frame) {
                   return episode == 1 && frame == 5 ? NAN : 0;
                 }});
  EXPECT_THAT(
      ErrorOf(Must(OpenLeRobotDataset(dir_.path()))->ReadColumns({"action"})),
      HasSubstr("column action: episode 1: element 2 of frame 5"));
}

TEST_F(DatasetTest, KeepsNoFileOpen) {
  const size_t before = NamesIn("/proc/self/fd").size();
  const auto dataset = Check({.lengths = std::vector(40, 2)});
  const auto reader = dataset->NewFrameReader();
  for (size_t episode = 0; episode < 40; ++episode)
    Must(reader->Read(kCamera, episode, 1));
  EXPECT_EQ(NamesIn("/proc/self/fd").size(), before);
}

TEST_F(DatasetTest, PictureCacheStaysWithinItsLimit) {
  WriteRecording(dir_.path(), {.lengths = {40}, .cameras = {{kCamera, "png"}}});
  const fs::path file = dir_ / "data/chunk-000/episode_000000.parquet";
  PictureCache cache(2000);
  const PictureCache::Group first = Must(cache.Get(file, kCamera, 0));
  EXPECT_EQ(Must(cache.Get(file, kCamera, 0)), first);
  for (int group = 1; group < 10; ++group)
    Must(cache.Get(file, kCamera, group));
  EXPECT_LE(cache.bytes(), 2000);
  EXPECT_NE(Must(cache.Get(file, kCamera, 0)), first);
  EXPECT_EQ(*Must(cache.Get(file, kCamera, 0)), *first);
}

TEST(PathTemplateTest, ExpandsAndStaysInside) {
  const TemplateValues values = {{"n", 12}, {"key", "top"}, {"sly", "../.."}};
  EXPECT_EQ(Must(ExpandPathTemplate("{key}/{n:04d}-{n:01d}-{n}.mp4", values)),
            "top/0012-12-12.mp4");
  EXPECT_THAT(ErrorOf(ExpandPathTemplate("{other}", values)),
              HasSubstr("not one of key, n"));
  EXPECT_THAT(ErrorOf(ExpandPathTemplate("{n:>5}", values)),
              HasSubstr("format"));
  for (const char* pattern : {"/etc/{n}", "a/{sly}/b"}) {
    EXPECT_THAT(ErrorOf(ExpandPathTemplate(pattern, values)),
                HasSubstr("leads out"));
  }
}

}  // namespace
}  // namespace vla::test

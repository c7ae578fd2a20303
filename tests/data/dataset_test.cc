// Pairing rows with frames.
#include <cmath>

#include "absl/strings/str_replace.h"
#include "tests/data/dataset_fixture.h"
#include "tests/support/pictures.h"
#include "worker/data/picture_cache.h"

namespace vla::test {
namespace {

std::string ClipKey(std::string_view name) {
  return absl::StrCat("videos/", kCamera, "/", name);
}

Wanted AllBut(int64_t left_out) {
  return {.episode = [=](int64_t index) { return index != left_out; }};
}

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
  EXPECT_THAT(Check({.version = GetParam(), .extra_frames = 2})->warnings(),
              ElementsAre(AllOf(HasSubstr("11 frames for the 9 rows"),
                                HasSubstr("(likewise episodes 1-2)"))));
  EXPECT_THAT(
      Refusal({.version = GetParam(), .drift = 0.03, .extra_frames = 2}),
      AllOf(HasSubstr("episode 0"), HasSubstr("has 9 rows"),
            HasSubstr(".mp4 has 11 frames"), HasSubstr("lists 2 more errors")));
}

TEST_P(DatasetVersionTest, SortsShuffledRowsByFrameIndex) {
  const auto dataset =
      Check({.version = GetParam(),
             .cameras = {{kCamera, "mpeg4"}, {"pictures", "png"}},
             .edit_file = [](std::vector<Record>& rows) {
               const std::vector<Record> sorted = rows;
               for (int i = 0; i < std::ssize(rows); ++i)
                 rows[i] = sorted[Permutation(std::ssize(rows), 3)[i]];
             }});
  EXPECT_THAT(dataset->warnings(), ElementsAre(HasSubstr("out of order")));
}

TEST_P(DatasetVersionTest, RefusesRowsWhoseOrderIsInDoubt) {
  EXPECT_THAT(
      Refusal({.version = GetParam(),
               .edit_row =
                   [](int episode, int frame, Record& row) {
                     if (episode == 1 && frame == 5) row["frame_index"] = 4;
                   }}),
      AllOf(HasSubstr("episode 1"), HasSubstr("both have frame_index 4")));
  EXPECT_THAT(Refusal({.version = GetParam(),
                       .edit_row =
                           [](int, int frame, Record& row) {
                             row.erase("frame_index");
                             if (frame == 5) row["timestamp"] = 0;
                           }}),
              HasSubstr("the timestamp goes back"));
}

TEST_P(DatasetVersionTest, RefusesAnEpisodeThatLostARowInItsMiddle) {
  EXPECT_THAT(Refusal({.version = GetParam(),
                       .edit_file =
                           [](std::vector<Record>& rows) {
                             rows.erase(rows.begin() + 3);
                           }}),
              AllOf(HasSubstr("has 8 rows"), HasSubstr("has 9 frames")));
}

TEST_P(DatasetVersionTest, WhatIsNotWantedMayBeDamaged) {
  Make({.version = GetParam(),
        .cameras = {{kCamera, "mpeg4"}, {"wrist", "mpeg4"}},
        .edit_row = [](int episode, int frame, Record& row) {
          if (episode != 1 || frame == 0) return;
          row["frame_index"] = nullptr;
          row["observation.state"] = frame == 1 ? Record() : Record{1, 2, 3};
        }});
  for (const std::string& name : NamesIn(root_ / "videos/wrist"))
    Write(root_ / "videos/wrist" / name, "");
  fs::remove(Video(1));
  Wanted wanted = AllBut(1);
  wanted.camera = [](const std::string& name) { return name == kCamera; };
  EXPECT_THAT(Open(wanted)->warnings(), IsEmpty());
  EXPECT_THAT(OpenError(), HasSubstr("episode 1"));
}

// One slip in the rows, or in an entry of the episode list.
void AddFault(RandomStream& dice, Recording& recording) {
  const auto victim = static_cast<int>(dice.Next() % 3);
  const auto amount = static_cast<int>(dice.Next() % 5) - 2;
  const uint64_t place = dice.Next();
  const std::vector<std::string> keys = {
      "length", "data/file_index", ClipKey("file_index"),
      ClipKey("from_timestamp"), ClipKey("to_timestamp")};
  if (const size_t kind = dice.Next() % (keys.size() + 2); kind < keys.size()) {
    recording.edit_entry = [=](int episode, Record& entry) {
      if (episode != victim || !entry.contains(keys[kind])) return;
      Record& value = entry[keys[kind]];
      if (value.is_number_float()) {
        value = value.get<double>() + amount * 0.07;
      } else {
        value = value.get<int>() + amount;
      }
    };
    return;
  }
  recording.edit_file = [=](std::vector<Record>& rows) {
    const auto row = rows.begin() + static_cast<ptrdiff_t>(place % rows.size());
    if (amount > 0) {
      rows.push_back(*row);
    } else {
      rows.erase(row);
    }
  };
}

TEST_P(DatasetVersionTest, AFaultIsRefusedOrHarmless) {
  RandomStream dice(5);
  int opened = 0;
  constexpr int kTrials = 40;
  for (int trial = 0; trial < kTrials; ++trial) {
    SCOPED_TRACE(trial);
    Recording recording = {
        .version = GetParam(), .lengths = {5, 8, 3}, .drift = trial % 2 * 0.03};
    AddFault(dice, recording);
    Make(recording);
    const auto dataset = OpenDataset(root_);
    if (!dataset.ok()) continue;
    ExpectEveryRowHasItsOwnFrame(**dataset);
    ++opened;
  }
  EXPECT_GT(opened, 0);
  EXPECT_LT(opened, kTrials);
}

INSTANTIATE_TEST_SUITE_P(All, DatasetVersionTest,
                         ::testing::Values("v2.0", "v2.1", "v3.0"),
                         [](const auto& tested) {
                           return absl::StrReplaceAll(tested.param,
                                                      {{".", "_"}});
                         });

TEST_F(DatasetTest, RoundsAClipsStartToAFrame) {
  for (const int spare : {0, 1}) {
    Check({.version = "v3.0", .clip_error = 0.0004, .extra_frames = spare});
    Check({.version = "v3.0", .clip_error = -0.0004, .extra_frames = spare});
  }
  EXPECT_THAT(
      Refusal({.version = "v3.0", .clip_error = 0.05, .extra_frames = 2}),
      HasSubstr("from_timestamp is 0.05 s, but no frame of"));
}

TEST_F(DatasetTest, FindsLateEpisodesOfASharedVideo) {
  std::vector<int> stamps;
  std::vector<int64_t> times;
  // The video's clock skips three frames after each episode.
  for (int row = 0; row < 60 * 4; ++row) {
    stamps.push_back(Stamp(row / 4, row % 4));
    times.push_back(row + row / 4 * 3);
  }
  for (const bool skips : {false, true}) {
    Make({.version = "v3.0",
          .lengths = std::vector(60, 4),
          .edit_entry = [&](int episode, Record& entry) {
            const double from = episode * (skips ? 0.7 : 0.4004);
            entry[ClipKey("file_index")] = 0;
            entry[ClipKey("from_timestamp")] = from;
            entry[ClipKey("to_timestamp")] = from + 0.3;
          }});
    WriteVideo(root_ / "videos" / kCamera / "0-0.mp4", "mpeg4", stamps, 0,
               skips ? times : std::vector<int64_t>());
    Open();
    Open(AllBut(0));
  }
}

TEST_F(DatasetTest, NeedsNoTimesWhereEpisodesFillTheirVideo) {
  Recording recording = {.version = "v3.0",
                         .edit_entry = [](int, Record& entry) {
                           entry.erase(ClipKey("from_timestamp"));
                           entry.erase(ClipKey("to_timestamp"));
                         }};
  Check(recording);
  recording.extra_frames = 1;
  EXPECT_THAT(Refusal(recording), HasSubstr("has no from_timestamp"));
}

TEST_F(DatasetTest, RefusesEpisodesThatClaimTheSameFrames) {
  Make({.version = "v3.0",
        .lengths = {9, 9},
        .edit_entry = [](int, Record& entry) {
          entry[ClipKey("from_timestamp")] = 0.0;
          entry[ClipKey("to_timestamp")] = 0.9;
        }});
  EXPECT_THAT(OpenError(), HasSubstr("0 frames before those of episode 1"));
  EXPECT_FALSE(OpenDataset(root_, AllBut(0)).ok());
}

TEST_F(DatasetTest, TakesEveryThirdFrameOfACameraThatRanThriceAsFast) {
  Make({.lengths = {7},
        .edit_row = [](int, int frame,
                       Record& row) { row["timestamp"] = frame * 0.3; },
        .edit_info = [](Record& info) { info["fps"] = kFps / 3.0; }});
  std::vector<int> stamps(21, 999);
  for (size_t frame = 0; frame < 7; ++frame)
    stamps[3 * frame] = static_cast<int>(frame);
  WriteVideo(Video(0), "mpeg4", stamps);
  EXPECT_THAT(Open()->warnings(), ElementsAre(HasSubstr("taking one in 3")));
}

TEST_F(DatasetTest, RefusesMissingFrames) {
  EXPECT_THAT(Refusal({.extra_frames = -1}), HasSubstr("0.mp4 has 8 frames"));
}

TEST_F(DatasetTest, RefusesRowsThatWereTrimmedWithoutTheirVideo) {
  EXPECT_THAT(Refusal({.extra_frames = 3, .first_frame_index = 3}),
              HasSubstr("cannot be paired"));
}

TEST_F(DatasetTest, RefusesTheLongerVideoOfAnotherEpisode) {
  Make();
  fs::copy_file(Video(1), Video(2), fs::copy_options::overwrite_existing);
  EXPECT_THAT(OpenError(), AllOf(HasSubstr("episode 2: it has 6 rows"),
                                 HasSubstr("copy of the video of episode 1")));
}

TEST_F(DatasetTest, NeverTakesAFrameFromTheNextEpisode) {
  // Each clip lacks its last frame, but the file as a whole is long enough.
  const TempDir longer;
  WriteRecording(longer.path(), {.version = "v3.0", .lengths = {8, 20}});
  Make({.version = "v3.0", .lengths = {9, 14}, .extra_frames = -1});
  fs::copy(longer / "videos", root_ / "videos",
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  EXPECT_THAT(OpenError(), HasSubstr("8 frames before those of episode 1"));
  EXPECT_FALSE(OpenDataset(root_, AllBut(1)).ok());
}

TEST_F(DatasetTest, TellsRenamedFilesFromSwappedOnes) {
  const auto renumber = [](int episode, int, Record& row) {
    row["episode_index"] = episode == 2 ? 0 : episode;
  };
  EXPECT_THAT(Check({.edit_row = renumber})->warnings(),
              ElementsAre(HasSubstr("going by the name")));
  for (const int length : {9, 14}) {
    Make({.lengths = {9, length}});
    fs::rename(Data(0), dir_ / "held");
    fs::rename(Data(1), Data(0));
    fs::rename(dir_ / "held", Data(1));
    EXPECT_THAT(OpenError(), HasSubstr("is named for episode 0, but its rows "
                                       "have episode_index 1"));
  }
}

TEST_F(DatasetTest, NamesTheDamagedFileAndEpisode) {
  Make();
  fs::resize_file(Video(2), fs::file_size(Video(2)) / 2);
  EXPECT_THAT(OpenError(), AllOf(HasSubstr("episode 2"),
                                 HasSubstr("2.mp4 is not a whole MP4")));
  fs::remove(Video(1));
  EXPECT_THAT(OpenError(),
              AllOf(HasSubstr("episode 1"), HasSubstr("1.mp4: No such file")));
  Write(Data(2), "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(OpenError(),
              AllOf(HasSubstr("episode 2"), HasSubstr("not a whole Parquet"),
                    HasSubstr("git lfs pull")));
  Write(root_ / "meta/episodes.jsonl",
        "{\"episode_index\": 0}\n{\"episode_ind");
  EXPECT_THAT(OpenError(), HasSubstr("episodes.jsonl:2: not valid JSON"));
  Replace(root_ / "meta/info.json", "v2.1", "v1.6");
  EXPECT_THAT(OpenError(), HasSubstr("info.json: the key codebase_version"));
  Write(root_ / "meta/info.json", "{\"a\":" + std::string(100'000, '['));
  EXPECT_THAT(OpenError(), HasSubstr("info.json: "));
  Write(root_ / "meta/info.json", "\xFF\xFE{");
  EXPECT_THAT(OpenError(), HasSubstr("is UTF-16"));
  fs::remove(root_ / "meta/info.json");
  EXPECT_THAT(OpenError(), HasSubstr("is not a LeRobot data set"));
}

TEST_F(DatasetTest, RefusesACodecWithoutADecoder) {
  Make({.lengths = {3}, .cameras = {{kCamera, "libopenh264"}}});
  Replace(Video(0), "avc1", "abcd");
  EXPECT_THAT(OpenError(), HasSubstr("0.mp4: there is no decoder"));
}

TEST_F(DatasetTest, RefusesValuesThatAreNotFiniteOrTooFew) {
  const auto error = [&] { return ErrorOf(Open()->ReadColumns({"action"})); };
  Make({.gripper = [](int episode, int frame) {
    return episode == 1 && frame == 5 ? NAN : 0;
  }});
  EXPECT_THAT(error(),
              HasSubstr("column action: episode 1: element 2 of frame 5"));
  Make({.edit_row = [](int episode, int, Record& row) {
    if (episode == 2) row["action"] = {1, 2};
  }});
  EXPECT_THAT(error(), HasSubstr("episode 2: frame 0 has 2 values, but the "
                                 "first row has 3"));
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
  Make({.lengths = {40}, .cameras = {{kCamera, "png"}}});
  const fs::path file = Data(0);
  PictureCache cache(2000);
  const PictureCache::Group first = Must(cache.Get(file, kCamera, 0));
  EXPECT_EQ(Must(cache.Get(file, kCamera, 0)), first);
  for (int group = 1; group < 10; ++group)
    Must(cache.Get(file, kCamera, group));
  EXPECT_LE(cache.bytes(), 2000);
  EXPECT_NE(Must(cache.Get(file, kCamera, 0)), first);
  EXPECT_EQ(*Must(cache.Get(file, kCamera, 0)), *first);
}

}  // namespace
}  // namespace vla::test

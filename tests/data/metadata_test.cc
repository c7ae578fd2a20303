// Metadata that is odd, stale or missing.
#include "tests/data/dataset_fixture.h"
#include "tests/support/pictures.h"
#include "worker/data/path_template.h"
#include "worker/data/video_writer.h"

namespace vla::test {
namespace {

using ::testing::FieldsAre;

class MetadataTest : public DatasetTest {
 protected:
  std::vector<std::string> WarningsWith(const std::string& key,
                                        const Record& value) {
    return Check({.edit_info = [&](Record& info) { info[key] = value; }})
        ->warnings();
  }

  // Of each episode's last row.
  std::vector<std::string> Texts(const std::string& name = "task") const {
    const auto dataset = Open();
    const absl::StatusOr<TextColumn> column = dataset->ReadTexts(name);
    if (!column.ok()) return {ErrorOf(column)};
    std::vector<std::string> texts;
    for (const Episode& episode : dataset->episodes()) {
      texts.push_back(
          column->texts[column->rows[episode.first_row + episode.length - 1]]);
    }
    return texts;
  }
};

TEST_F(MetadataTest, ReadsFilesSavedOnWindows) {
  Make({.tasks = {"push", "pull"}});
  Replace(root_ / "meta/info.json", "data/chunk", R"(.\\data\\chunk)");
  for (const char* name :
       {"meta/info.json", "meta/episodes.jsonl", "meta/tasks.jsonl"}) {
    Replace(root_ / name, "\n", "\r\n");
    Write(root_ / name, "\xEF\xBB\xBF" + Contents(root_ / name) + "\r\n");
  }
  EXPECT_THAT(Open()->warnings(), IsEmpty());
  EXPECT_THAT(Texts(), ElementsAre("push", "pull", "push"));
}

TEST_F(MetadataTest, GoesByTheFilesAndSaysSoOnce) {
  const auto dataset = Check(
      {.edit_row = [](int, int, Record& row) { row["force"] = {0.5, 1, 2, 3}; },
       .edit_entry = [](int, Record& entry) { entry["length"] = 15; },
       .edit_info =
           [](Record& info) {
             info["total_frames"] = 45;
             Record& features = info["features"];
             features["action"] = {{"dtype", "int8"}, {"shape", {7}}};
             features[kCamera] = {{"dtype", "video"},
                                  {"shape", {480, 640, 3}},
                                  {"info", {{"video.codec", "av1"}}}};
             features["absent"]["dtype"] = "video";
             features["effort"]["dtype"] = "float32";
           }});
  EXPECT_THAT(FeatureNames(*dataset),
              ElementsAre("observation.state", "action", kCamera, "force"));
  EXPECT_EQ(dataset->contents().features(1).vector().width(), 3);
  EXPECT_EQ(dataset->contents().features(2).camera().height(), kFrameHeight);
  EXPECT_EQ(Must(dataset->ReadColumns({"force"})).at("force").values[4], 0.5);
  EXPECT_THAT(
      dataset->warnings(),
      ElementsAre(
          HasSubstr("has 9; going by the files (likewise episodes 1-2)"),
          HasSubstr("total_frames is 29, not 45"),
          HasSubstr("action is declared as [7], but has 3"),
          HasSubstr("action is declared as int8, but is float32"),
          HasSubstr("declared as av1, but is mpeg4"),
          HasSubstr("but has height 48 and width 64"),
          HasSubstr("the camera absent is declared"),
          HasSubstr("the column effort is declared"),
          HasSubstr("the column force is not in")));
}

TEST_F(MetadataTest, TakesVersionAndRateFromTheFiles) {
  EXPECT_THAT(WarningsWith("codebase_version", "2.1"), IsEmpty());
  for (const Record& version : {Record("v3.0"), Record()}) {
    EXPECT_THAT(WarningsWith("codebase_version", version),
                ElementsAre(HasSubstr("the files are of version 2")));
  }
  EXPECT_THAT(WarningsWith("fps", "10"), IsEmpty());
  for (const Record& fps : {Record(30), Record()}) {
    EXPECT_THAT(WarningsWith("fps", fps), ElementsAre(HasSubstr("runs at 10")));
    EXPECT_EQ(Open()->contents().fps(), 10);
  }
}

TEST_F(MetadataTest, FollowsTemplatesWithOtherPlaceholders) {
  EXPECT_THAT(
      WarningsWith("data_path",
                   "data/chunk-{chunk_index:03d}/episode_{ep_id:0>6}.parquet"),
      IsEmpty());
  EXPECT_THAT(WarningsWith("video_path", "videos/{camera_name}/{id}.mp4"),
              IsEmpty());
  EXPECT_THAT(WarningsWith("data_path",
                           "data/{split}/episode_{episode_index:d}.parquet"),
              ElementsAre(HasSubstr("the only file that fits")));
  fs::copy(root_ / "data/chunk-001", root_ / "data/old");
  EXPECT_THAT(OpenError(), AllOf(HasSubstr("episode 2: both"),
                                 HasSubstr("data/old/episode_000002.parquet")));
  EXPECT_THAT(WarningsWith("chunks_size", 1000),
              ElementsAre(HasSubstr("chunk-001/episode_000002.parquet")));
  for (const Record& path : {Record("rows/{episode_index}.pq"), Record()}) {
    EXPECT_THAT(WarningsWith("data_path", path),
                ElementsAre(HasSubstr("going by the usual")));
  }
}

TEST_F(MetadataTest, FillsAPlaceholderFromTheEpisodeList) {
  EXPECT_THAT(
      Check({.edit_entry =
                 [](int episode, Record& entry) {
                   entry["take"] = episode == 2 ? "chunk-001" : "chunk-000";
                 },
             .edit_info =
                 [](Record& info) {
                   info["data_path"] =
                       "data/{take}/episode_{episode_index:06d}.parquet";
                 }})
          ->warnings(),
      IsEmpty());
}

TEST_F(MetadataTest, FindsACameraByItsShortNameButNeverGoesBlind) {
  Make();
  fs::rename(root_ / "videos" / kCamera, root_ / "videos/top");
  Open();
  EXPECT_THAT(Refusal({.edit_info =
                           [](Record& info) {
                             info["video_path"] =
                                 "films/{video_key}/{episode_index}.mp4";
                           }}),
              HasSubstr("lead to none of them"));
  EXPECT_THAT(Refusal({.edit_info =
                           [](Record& info) {
                             info["video_path"] =
                                 "../{video_key}/{episode_index}.mp4";
                           }}),
              HasSubstr("video_path: \"../{video_key}"));
}

TEST_F(MetadataTest, ReadsACameraInTheFormThatItHas) {
  EXPECT_THAT(
      Check({.cameras = {{"film", "mpeg4"}, {"still", "png"}},
             .edit_info =
                 [](Record& info) {
                   info["features"]["film"]["dtype"] = "image";
                   info["features"]["still"]["dtype"] = "video";
                 }})
          ->warnings(),
      ElementsAre(HasSubstr("film is declared as image, but is video")));
}

TEST_F(MetadataTest, ASlipInItsTypeDoesNotHideACamera) {
  for (const Record& entry :
       {Record{{"dtype", " Video "}}, Record::object(),
        Record{{"dtype", "mp4"}, {"info", {{"video.codec", "mpeg4"}}}}}) {
    Check({.edit_info = [&](Record& info) {
      info["features"][kCamera] = entry;
    }});
  }
}

TEST_F(MetadataTest, ReadsPicturesThatRowsOnlyName) {
  Make({.cameras = {{"a", "png"}, {"b", "png"}},
        .edit_row = [&](int episode, int frame, Record& row) {
          const std::string path =
              absl::StrCat("images/", episode, "/", frame, ".png");
          Write(root_ / path, EncodePicture("png", Stamp(episode, frame)));
          row["a"] = path;
          row["b"] = {{"bytes", nullptr}, {"path", "/recorded/here/" + path}};
        }});
  EXPECT_THAT(Open()->warnings(), IsEmpty());
  EXPECT_THAT(
      Refusal({.cameras = {{"a", "png"}},
               .edit_row = [](int, int,
                              Record& row) { row["a"] = "../picture.png"; }}),
      HasSubstr("leads out"));
}

TEST_F(MetadataTest, LeavesDepthOut) {
  Make({.edit_info = [](Record& info) {
    info["features"][kCamera]["info"]["is_depth_map"] = true;
  }});
  const auto dataset = Must(OpenDataset(root_));
  EXPECT_EQ(dataset->contents().features_size(), 2);
  EXPECT_THAT(dataset->warnings(), ElementsAre(HasSubstr("records depth")));
}

TEST_F(MetadataTest, LeavesOutWhatNoListedEpisodeOwns) {
  Make();
  fs::copy(Data(2), Data(3));
  fs::copy(Video(2), Video(3));
  Write(Video(0).replace_filename("._0.mp4"), "");
  Write(root_ / "meta/episodes.jsonl", Contents(root_ / "meta/episodes.jsonl") +
                                           R"({"episode_index":0,"length":9})");
  EXPECT_THAT(
      Open()->warnings(),
      ElementsAre(HasSubstr("repeats episode 0"),
                  HasSubstr("episode_000003.parquet"), HasSubstr("3.mp4")));
  Replace(root_ / "meta/episodes.jsonl", "\"episode_index\":1,",
          "\"episode_index\":2,");
  EXPECT_THAT(OpenError(),
              AllOf(HasSubstr("episode 2"), HasSubstr("second time")));
}

TEST_F(MetadataTest, DoesWithoutAnEpisodeList) {
  Make();
  fs::remove(root_ / "meta/episodes.jsonl");
  EXPECT_THAT(Open()->warnings(), ElementsAre(HasSubstr("no episode list")));
  Make({.version = "v3.0", .lengths = {4, 7}});
  fs::remove_all(root_ / "meta/episodes");
  Open();
  // Nothing tells which of two videos has an episode.
  Make({.version = "v3.0"});
  fs::remove_all(root_ / "meta/episodes");
  EXPECT_THAT(OpenError(), HasSubstr("lead to none of them"));
}

TEST_F(MetadataTest, FindsRowsThatTheListMisplaces) {
  EXPECT_THAT(Check({.version = "v3.0",
                     .edit_entry =
                         [](int episode, Record& entry) {
                           entry["data/file_index"] = episode;
                         }})
                  ->warnings(),
              ElementsAre(HasSubstr("rows of episode 1; they are in")));
}

TEST_F(MetadataTest, ADamagedListConcernsOnlyItsEpisodes) {
  Make({.version = "v3.0",
        .edit_info = [](Record& info) { info["total_episodes"] = 5; }});
  Write(root_ / "meta/episodes/chunk-000/file-001.parquet", "PAR1");
  EXPECT_THAT(OpenError(), AllOf(HasSubstr("episodes 3-4: "),
                                 HasSubstr("file-001.parquet is not a whole")));
  Open({.episode = [](int64_t index) { return index < 3; }});
}

TEST_F(MetadataTest, AColumnThatAFileLacksIsAnErrorWhenItIsRead) {
  const auto dataset = Check({.edit_row = [](int episode, int, Record& row) {
    if (episode == 0) row.erase("action");
  }});
  EXPECT_THAT(ErrorOf(dataset->ReadColumns({"action"})),
              AllOf(HasSubstr("episode 0: "),
                    HasSubstr("000000.parquet has no column action")));
}

TEST_F(MetadataTest, RefusesACameraThatSomeEpisodesLack) {
  EXPECT_THAT(
      Refusal({.cameras = {{"still", "png"}},
               .edit_row =
                   [](int episode, int, Record& row) {
                     if (episode == 1) row.erase("still");
                   }}),
      AllOf(HasSubstr("episode 1: "), HasSubstr("lacks the camera still")));
}

TEST_F(MetadataTest, VideosOfTwoSizesNeedResizing) {
  Make();
  VideoWriter writer = Must(VideoWriter::Create(Video(2), {16, 32, kFps, 2}));
  for (int frame = 0; frame < 6; ++frame)
    Must(writer.Add(std::vector<uint8_t>(size_t{16} * 32 * 3)));
  Must(writer.Finish());
  const auto facts =
      AllOf(HasSubstr("2.mp4 is 32x16"), HasSubstr("0.mp4 is 64x48"));
  EXPECT_THAT(Must(OpenDataset(root_))->warnings(), ElementsAre(facts));
  EXPECT_THAT(ErrorOf(OpenDataset(root_, {.one_size = true})), facts);
}

TEST_F(MetadataTest, MatchesTasksByIndexWhateverTheTableIsLike) {
  Make({.version = "v3.0", .tasks = {"push", "pull"}});
  for (const char* column : {"task", "__index_level_0__", "instruction"}) {
    WriteTable(root_ / "meta/tasks.parquet",
               {{{"task_index", 1}, {column, "pull"}},
                {{"task_index", 0}, {column, "push"}}});
    EXPECT_THAT(Texts(), ElementsAre("push", "pull", "push"));
    EXPECT_THAT(Open()->warnings(), IsEmpty());
  }
}

TEST_F(MetadataTest, ATaskMayChangeWithinAnEpisode) {
  Make({.lengths = {4},
        .tasks = {"push", "pull"},
        .edit_row = [](int, int frame,
                       Record& row) { row["task_index"] = frame / 3; },
        .edit_entry = [](int,
                         Record& entry) { entry["tasks"].push_back("pull"); }});
  EXPECT_THAT(Must(Open()->ReadTexts("task")),
              FieldsAre(ElementsAre("push", "pull"), ElementsAre(0, 0, 0, 1)));
  fs::remove(root_ / "meta/tasks.jsonl");
  EXPECT_THAT(Texts(), ElementsAre(HasSubstr("gives it 2 tasks")));
}

TEST_F(MetadataTest, TakesTasksFromWhereverTheyAre) {
  Make({.tasks = {"push", "pull"}});
  fs::remove(root_ / "meta/tasks.jsonl");
  EXPECT_THAT(Texts(), ElementsAre("push", "pull", "push"));
  Make({.tasks = {"push", "pull"},
        .edit_row = [](int, int, Record& row) { row.erase("task_index"); }});
  EXPECT_THAT(Texts(), ElementsAre("push", "pull", "push"));
  EXPECT_THAT(Open()->warnings(),
              ElementsAre(HasSubstr("from the episode list")));
  Make({.edit_row = [](int episode, int, Record& row) {
    row["task"] = absl::StrCat("do ", episode);
    row["note"] = absl::StrCat("note ", episode);
  }});
  EXPECT_THAT(Texts(), ElementsAre("do 0", "do 1", "do 2"));
  EXPECT_THAT(Texts("note"), ElementsAre("note 0", "note 1", "note 2"));
}

TEST_F(MetadataTest, TellsARewordedTaskFromAStaleIndex) {
  Make({.tasks = {"push", "pull"}});
  Replace(root_ / "meta/tasks.jsonl", "pull", "tug");
  EXPECT_THAT(Texts(), ElementsAre("push", "tug", "push"));
  Make({.tasks = {"push", "pull"},
        .edit_row = [](int, int, Record& row) { row["task_index"] = 0; }});
  EXPECT_THAT(Texts(), ElementsAre(AllOf(
                           HasSubstr("which is \"push\""),
                           HasSubstr("episode 1 is said to be \"pull\""))));
}

TEST_F(MetadataTest, UnderstandsModalityFiles) {
  Make({.tasks = {"push", "pull"},
        .edit_row = [](int, int, Record& row) { row["annotation.verb"] = 1; }});
  const fs::path file = Write(root_ / "meta/modality.json", R"({
    "state": {"grip": {"start": 2, "end": 3, "original_key": "action"}},
    "action": {"arm": {"start": 0, "end": 2, "absolute": false}},
    "video": {"top": {}, "gone": {"original_key": "other"}},
    "annotation": {"verb": {}, "goal": {"original_key": "task_index"}}})");
  const auto dataset = Open();
  EXPECT_THAT(dataset->aliases(),
              ElementsAre(FieldsAre("state.grip", "action", 2, 3, true),
                          FieldsAre("action.arm", "action", 0, 2, false),
                          FieldsAre("video.top", kCamera, 0, 0, true),
                          FieldsAre("annotation.goal", "task", 0, 0, true)));
  EXPECT_THAT(dataset->warnings(), Contains(HasSubstr("video.gone")));
  EXPECT_THAT(Texts("annotation.verb"), ElementsAre("pull", "pull", "pull"));
  Replace(file, "\"end\": 3", "\"end\": 4");
  EXPECT_THAT(OpenError(),
              HasSubstr("modality.json: state.grip: ends at 4, but "
                        "action has 3 elements"));
}

TEST(PathTemplateTest, ExpandsMatchesAndStaysInside) {
  const auto expand = [](const char* pattern) -> absl::StatusOr<fs::path> {
    VLA_ASSIGN_OR_RETURN(const PathTemplate form, PathTemplate::Parse(pattern));
    return form.Expand({{"n", 12}, {"key", "top"}, {"sly", "../.."}});
  };
  EXPECT_EQ(Must(expand("{key}/{n:04d}-{n:01d}-{n}.mp4")),
            "top/0012-12-12.mp4");
  EXPECT_THAT(ErrorOf(expand("{other}")), HasSubstr("\"other\""));
  EXPECT_THAT(ErrorOf(expand("{n:>5}")), HasSubstr("format"));
  for (const char* pattern : {"/etc/{n}", "a/{sly}/b"})
    EXPECT_THAT(ErrorOf(expand(pattern)), HasSubstr("leads out"));

  const PathTemplate form = Must(PathTemplate::Parse("v/{key}_{n:03d}.mp4"));
  EXPECT_THAT(form.Match("v/left_arm_7.mp4").value(),
              ElementsAre("left_arm", "7"));
  EXPECT_FALSE(form.Match("v/left/arm_7.mp4"));
  EXPECT_FALSE(Must(PathTemplate::Parse("{a}{b}{c}{d}{e}{f}{g}{h}{i}{j}."))
                   .Match(std::string(255, 'x')));
}

}  // namespace
}  // namespace vla::test

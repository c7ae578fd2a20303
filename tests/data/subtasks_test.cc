// Pairs of a source frame and its episode's last, from one data set or many.
#include <numeric>

#include "tests/support/recording.h"
#include "tests/support/testing.h"
#include "worker/data/job_data.h"

namespace vla::test {
namespace {

class SubtasksTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<JobData>> Open(
      const std::string& model = "", const std::string& dataset = "") const {
    return JobData::Open(Parse<v1::Job>(
        absl::StrCat("model { foreact { views { name: 'top' size: [32, 64] } ",
                     model, " } } data { datasets { path: '",
                     dir_.path().string(), "' ", dataset, "} }")));
  }

  // Each sample as "TASK EPISODE:SOURCE>TARGET", by what its pictures show.
  static std::vector<std::string> Pairs(const JobData& data) {
    std::vector<int64_t> numbers(data.profile().training_samples());
    std::iota(numbers.begin(), numbers.end(), 0);
    const Samples samples = Must(data.NewReader()->Read(numbers));
    std::vector<std::string> pairs;
    for (const int64_t i : numbers) {
      const auto stamp = [&](int64_t place) {
        return ReadStamp(
            {samples.tensors.at(kCamera)[i][place].data_ptr<uint8_t>(), 32, 64,
             192});
      };
      const int episode = stamp(0) / Stamp(1, 0);
      pairs.push_back(absl::StrCat(samples.tasks[i], " ", episode, ":",
                                   stamp(0) - Stamp(episode, 0), ">",
                                   stamp(1) - Stamp(episode, 0)));
    }
    return pairs;
  }

  TempDir dir_;
};

TEST_F(SubtasksTest, SourcesAreASecondApartAndNeedNoActions) {
  WriteRecording(dir_.path(), {.lengths = {21, 4, 10},
                               .tasks = {"open", " ", "shut"},
                               .edit_row = [](int, int, Record& row) {
                                 row.erase("action");
                               }});
  const auto data = Must(Open());
  EXPECT_THAT(Pairs(*data), ElementsAre("open 0:0>20", "open 0:10>20",
                                        "open 0:20>20", "shut 2:0>9"));
  EXPECT_THAT(data->warnings(), Contains(HasSubstr("1 episode")));
  EXPECT_THAT(
      Pairs(*Must(Open("source_interval_seconds: 0.4", "episodes: '2'"))),
      ElementsAre("shut 2:0>9", "shut 2:4>9", "shut 2:8>9"));
}

TEST_F(SubtasksTest, AnEpisodesInstructionsAreJoined) {
  WriteRecording(dir_.path(), {.lengths = {9, 4},
                               .tasks = {"open", "shut"},
                               .edit_row =
                                   [](int episode, int frame, Record& row) {
                                     if (episode == 0 && frame > 4)
                                       row["task_index"] = 1;
                                   },
                               .edit_entry =
                                   [](int episode, Record& entry) {
                                     if (episode == 0)
                                       entry["tasks"].push_back("shut");
                                   }});
  EXPECT_THAT(Pairs(*Must(Open())),
              ElementsAre("open; shut 0:0>8", "shut 1:0>3"));
}

TEST_F(SubtasksTest, AFolderOfDataSetsGoesByTheirNames) {
  WriteRecording(dir_ / "b",
                 {.version = "v3.0", .lengths = {3, 5}, .tasks = {"second"}});
  WriteRecording(dir_ / "a", {.lengths = {12}, .tasks = {"first"}});
  Write(dir_ / ".cache/anything", "");
  const auto data = Must(Open());
  EXPECT_THAT(Pairs(*data), ElementsAre("first 0:0>11", "first 0:10>11",
                                        "second 0:0>2", "second 1:0>4"));
  EXPECT_THAT(Pairs(*Must(Open("", "episodes: '2'"))),
              ElementsAre("second 1:0>4"));

  fs::rename(dir_ / "a", dir_ / "c");
  EXPECT_NE(Must(Open())->profile().fingerprint(),
            data->profile().fingerprint());
}

TEST_F(SubtasksTest, NoDataSetOfAFolderIsSkipped) {
  WriteRecording(dir_ / "good");
  fs::remove_all(WriteRecording(dir_ / "harmed") / "data");
  EXPECT_THAT(ErrorOf(Open()), HasSubstr("harmed"));
  fs::remove_all(dir_ / "harmed/meta");
  EXPECT_THAT(ErrorOf(Open()), HasSubstr("harmed"));
}

}  // namespace
}  // namespace vla::test

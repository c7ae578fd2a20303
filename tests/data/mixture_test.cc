// Choosing from data sets, and mixing them.
#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "tests/support/recording.h"
#include "tests/support/testing.h"
#include "worker/data/job_data.h"
#include "worker/data/resize.h"
#include "worker/models/embodiments.h"

namespace vla::test {
namespace {

constexpr char kWrist[] = "observation.images.wrist";

std::vector<float> Values(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.to(at::kFloat).contiguous();
  return {flat.const_data_ptr<float>(),
          flat.const_data_ptr<float>() + flat.numel()};
}

// Both recordings have episodes of 9, 14 and 6 rows. "two" has two cameras.
class MixtureTest : public ::testing::Test {
 protected:
  MixtureTest() {
    WriteRecording(dir_ / "one");
    WriteRecording(dir_ / "two",
                   {.cameras = {{kCamera, "mpeg4"}, {kWrist, "mpeg4"}}});
  }

  absl::StatusOr<std::unique_ptr<JobData>> Open(const std::string& datasets,
                                                const std::string& more = "") {
    VLA_ASSIGN_OR_RETURN(
        const v1::Job job,
        ReadJobFile(Write(dir_ / "job.yaml",
                          absl::StrCat("model: {act: {chunk_size: 2}}\n"
                                       "train: {steps: 1}\ndata: {datasets: [",
                                       datasets, "], ", more, "}"))));
    return JobData::Open(WithDefaults(job));
  }

  static Samples Read(const JobData& data, std::vector<int64_t> numbers) {
    return Must(data.NewReader()->Read(numbers));
  }

  TempDir dir_;
};

TEST_F(MixtureTest, ChoosesEpisodes) {
  const auto data =
      Must(Open("{path: one, episodes: [0-2], exclude_episodes: [1]}"));
  EXPECT_EQ(data->profile().training_samples(), 15);
  const Samples samples = Read(*data, {8, 9});
  EXPECT_THAT(Values(samples.tensors.at(kState)), ElementsAre(0, 8, 2, 0));
  EXPECT_EQ(ReadStamp(ViewOf(samples.tensors.at(kCamera)[1][0])), Stamp(2, 0));
}

TEST_F(MixtureTest, SlicesRenamesAndJoins) {
  const auto data = Must(Open(R"({path: two,
      columns: [{name: observation.state, from: ["action[-1]", observation.state]},
                {name: action, from: ["action[:2]"]}],
      cameras: [{name: observation.images.both,
                 from: [observation.images.top, observation.images.wrist]}]})"));
  const TensorMap tensors = Read(*data, {12}).tensors;
  EXPECT_THAT(Values(tensors.at(kState)), ElementsAre(7, 1, 3));
  EXPECT_THAT(Values(tensors.at(kAction)), ElementsAre(1, 3, 1, 4));
  EXPECT_FALSE(tensors.contains(kCamera));
  const at::Tensor both = tensors.at("observation.images.both")[0][0];
  ASSERT_THAT(both.sizes(), ElementsAre(kFrameHeight, 2 * kFrameWidth, 3));
  for (const at::Tensor& half : both.chunk(2, 1))
    EXPECT_EQ(ReadStamp(ViewOf(half.contiguous())), Stamp(1, 3));
}

TEST_F(MixtureTest, PlacesGroupsMasksWhatIsLackingAndMeasuresEachSet) {
  const auto data = Must(Open(
      R"({path: one, weight: 3, episodes: [2],
          columns: [{name: action, from: ["action[1]"]}],
          action_groups: [{name: hand, dimensions: [0]}]},
         {path: two, weight: 1,
          action_groups: [{name: hand, dimensions: [2]}, {name: arm, dimensions: [1, 0]}]})",
      "action_layout: [{name: arm, width: 2}, {name: hand, width: 2}], "
      "normalization: {action: min_max}"));
  EXPECT_EQ(data->profile().datasets(0).share(), 0.75);
  Samples samples = Read(*data, {4, 6 + 12});
  EXPECT_THAT(samples.datasets, ElementsAre(0, 1));
  TensorMap& tensors = samples.tensors;
  EXPECT_THAT(Values(tensors.at(kAction).select(1, 1)),
              ElementsAre(0, 0, 5, 0, 4, 1, 7, 0));
  EXPECT_FALSE(tensors.at(kWrist)[0].any().item<bool>());

  Embodiments(data->profile()).Normalize(at::tensor(samples.datasets), tensors);
  EXPECT_THAT(Values(tensors.at(AbsentKey(kAction))),
              ElementsAre(1, 1, 0, 1, 0, 0, 0, 1));
  EXPECT_THAT(Values(tensors.at(AbsentKey(kWrist))), ElementsAre(1, 0));
  // The top of the first set's own range.
  EXPECT_THAT(Values(tensors.at(kAction)[0][1]), ElementsAre(0, 0, 1, 0));
}

TEST_F(MixtureTest, RelativeActionsAreMeasuredFromTheChunksFirstState) {
  const auto data = Must(Open(R"({path: one, relative_actions: [arm],
      action_groups: [{name: arm, dimensions: [1]}],
      state_groups: [{name: arm, dimensions: [1]}]})",
                              "normalization: {action: min_max}"));
  TensorMap tensors = Read(*data, {12}).tensors;
  const at::Tensor recorded = tensors.at(kAction).clone();
  const at::Tensor datasets = at::zeros({1}, at::kLong);
  const Embodiments embodiments(data->profile());
  const at::Tensor origins = embodiments.Normalize(datasets, tensors);
  // Every chunk is 0 and then 1 frame ahead of its state.
  EXPECT_THAT(Values(tensors.at(kAction).select(2, 1)), ElementsAre(-1, 1));
  EXPECT_TRUE(embodiments.RestoreActions(datasets, origins, tensors.at(kAction))
                  .allclose(recorded));
}

TEST_F(MixtureTest, TakesColumnsAndGroupsFromModalityJson) {
  Write(dir_ / "two/meta/modality.json", R"({
      "state": {"arm": {"start": 1, "end": 2}},
      "action": {"arm": {"start": 1, "end": 2},
                 "hand": {"start": 2, "end": 3, "absolute": false}},
      "video": {"front": {"original_key": "observation.images.top"}}})");
  const auto data =
      Must(Open("{path: two, relative_actions: [arm], "
                "columns: [{name: action, from: [action.hand, action.arm]}]}"));
  EXPECT_THAT(Values(Read(*data, {12}).tensors.at(kAction)),
              ElementsAre(7, 3, 7, 4));
  const v1::DatasetProfile& robot = data->profile().datasets(0);
  EXPECT_THAT(FindFeature(robot, kAction)->vector().origins(),
              ElementsAre(-1, 1));
  EXPECT_EQ(FindFeature(robot, kWrist), nullptr);
  EXPECT_THAT(ErrorOf(Open("{path: two, relative_actions: [hand], "
                           "state_groups: [{name: hand, dimensions: [0]}]}")),
              HasSubstr("action.hand holds differences already"));
}

TEST_F(MixtureTest, WhatIsLeftOutMayBeDamaged) {
  Must(RemoveAll(dir_ / "two/data/chunk-000/episode_000001.parquet"));
  Write(dir_ / "two/videos" / kWrist / "0.mp4", "junk");
  EXPECT_THAT(ErrorOf(Open("{path: two, exclude_episodes: [1]}")),
              HasSubstr("wrist/0.mp4"));
  EXPECT_EQ(ErrorOf(Open("{path: two, exclude_episodes: [1], "
                         "exclude_features: ['*wrist']}")),
            "ok");
}

TEST_F(MixtureTest, NamesTheKeyOfEachSlip) {
  Write(dir_ / "chat.jsonl",
        R"({"messages": [{"role": "assistant", "content": "Hi"}]})");
  for (const auto& [second, error] : std::map<std::string, std::string>{
           {"path: gone", "data.datasets.1.path"},
           {"path: two, weight: 2", "data.datasets.0: has no weight"},
           {"path: two, episodes: [5-3]", "nor a range such as"},
           {"path: two, episodes: [7]", "data.datasets.1.episodes"},
           {"path: two, exclude_episodes: [0-2]", "data.datasets.1"},
           {"path: two, exclude_features: [wrist]", "matches none"},
           {"path: two, exclude_features: [action]", "no column named action"},
           {"path: two, columns: [{name: action, from: [joints]}]",
            "data.datasets.1.columns.0: the data set has no"},
           {"path: two, columns: [{name: action, from: ['action[1:4]']}]",
            "is no slice of 3 elements"},
           {"path: two, cameras: [{name: action}]", "list it under columns"},
           {"path: two, action_groups: [{name: arm, dimensions: [3]}]",
            "arm has dimension 3"},
           {"path: two, relative_actions: [all]", "it is unclear what"},
           {"path: chat.jsonl", "holds conversations"}}) {
    EXPECT_THAT(ErrorOf(Open("{path: one}, {" + second + "}")),
                HasSubstr(error));
  }
  EXPECT_THAT(
      ErrorOf(Open("{path: one, action_groups: [{name: arm, dimensions: [0]}]}",
                   "action_layout: [{name: arm, width: 3}]")),
      HasSubstr("dimension 1 is in none of its action_groups"));
}

}  // namespace
}  // namespace vla::test

#include "worker/data/job_data.h"

#include <cmath>
#include <numeric>

#include "tests/support/recording.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

class JobDataTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<JobData>> TryOpen(
      const std::string& settings, const std::string& dataset = "") {
    return JobData::Open(Parse<v1::Job>(absl::StrCat(
        "model { act { chunk_size: 4 } } data { datasets { path: '",
        dir_.path().string(), "' ", dataset, "}", settings, "}")));
  }
  std::unique_ptr<JobData> Open(const Recording& recording,
                                const std::string& settings = "") {
    WriteRecording(dir_.path(), recording);
    return Must(TryOpen(settings));
  }

  static const v1::Feature::Vector& Actions(const JobData& data) {
    return FindFeature(data.profile().datasets(0), kAction)->vector();
  }

  TempDir dir_;
};

TEST_F(JobDataTest, ReadsATeachersFeaturesRowByRowAndKeepsNoStatistics) {
  constexpr char kColumn[] = "depth_features.top";
  const auto open = [&](const std::string& depth, const std::string& dataset) {
    return JobData::Open(Parse<v1::Job>(
        absl::StrCat("model { lingbot { align_params { num_backbone_tokens: 2 ",
                     depth, "} } } data { datasets { path: '",
                     dir_.path().string(), "' ", dataset, "} }")));
  };
  WriteRecording(
      dir_.path(),
      {.version = "v3.0", .edit_row = [](int episode, int frame, Record& row) {
         row["teacher"] = {{1.0 * episode, 1.0 * frame}, {0.5, 2.0}};
         if (episode == 2 && frame == 1) row["teacher"][1][0] = nullptr;
       }});
  EXPECT_THAT(ErrorOf(open("dim_out: 2", "")), HasSubstr(kColumn));
  const std::string renamed =
      absl::StrCat("columns { name: '", kColumn, "' from: 'teacher' }");
  EXPECT_THAT(ErrorOf(open("dim_out: 3", renamed)),
              HasSubstr("has 4 numbers in a row, and not 6"));

  const auto data = Must(open("dim_out: 2", renamed));
  EXPECT_FALSE(FindFeature(data->profile().datasets(0), kColumn)->has_vector());
  const auto reader = data->NewReader();
  const at::Tensor read =
      Must(reader->Read(std::vector<int64_t>{9 + 13, 3})).tensors.at(kColumn);
  EXPECT_TRUE(read.equal(
      at::tensor({1.F, 13.F, 0.5F, 2.F, 0.F, 3.F, 0.5F, 2.F}).view({2, 1, 4})));
  EXPECT_THAT(ErrorOf(reader->Read(std::vector<int64_t>{9 + 14 + 1})),
              AllOf(HasSubstr("episode 2"), HasSubstr("column teacher"),
                    HasSubstr("element 2 of frame 1 is NaN")));
}

TEST_F(JobDataTest, ChunksStayInTheirEpisodeAfterASplit) {
  const Recording recording = {.version = "v3.0", .lengths = {5, 9, 2, 7, 6}};
  const auto data =
      Open(recording, "validation_fraction: 0.4 image_size: [12, 16]");
  const auto& held_out = data->profile().datasets(0).validation_episodes();
  ASSERT_EQ(held_out.size(), 2);

  std::vector<int64_t> samples(data->profile().training_samples());
  std::iota(samples.begin(), samples.end(), 0);
  const TensorMap batch = Must(data->NewReader()->Read(samples)).tensors;
  int64_t sample = 0;
  for (int episode = 0; episode < 5; ++episode) {
    if (std::ranges::count(held_out, episode) > 0) continue;
    const int length = recording.lengths[episode];
    for (int frame = 0; frame < length; ++frame, ++sample) {
      const at::Tensor wanted = at::arange(frame, frame + 4, at::kFloat);
      const at::Tensor actions = batch.at(kAction)[sample];
      EXPECT_TRUE((actions.select(1, 0) == episode).all().item<bool>());
      EXPECT_TRUE(actions.select(1, 1).equal(wanted.clamp_max(length - 1)));
      EXPECT_TRUE(
          batch.at(PaddingKey(kAction))[sample].equal(wanted >= length));
      EXPECT_EQ(ReadStamp({batch.at(kCamera)[sample].data_ptr<uint8_t>(), 12,
                           16, 48}),
                Stamp(episode, frame));
    }
  }
  EXPECT_EQ(sample, std::ssize(samples));
}

TEST_F(JobDataTest, MeasuresTheTrainingRowsOnly) {
  const auto data =
      Open({.lengths = {5, 5}, .cameras = {}}, "validation_fraction: 0.01");
  const double trained =
      1.0 -
      static_cast<double>(data->profile().datasets(0).validation_episodes(0));
  const v1::Feature::Statistics& statistics = Actions(*data).statistics();
  EXPECT_THAT(statistics.mean(), ElementsAre(trained, 2, 7));
  EXPECT_THAT(statistics.std(), ElementsAre(0, std::sqrt(2), 0));
  EXPECT_THAT(statistics.min(), ElementsAre(trained, 0, 7));
  EXPECT_THAT(statistics.max(), ElementsAre(trained, 4, 7));
}

TEST_F(JobDataTest, QuantilesAreOfAllRowsNotAveragedOverEpisodes) {
  const auto data = Open({.lengths = {900, 100},
                          .cameras = {},
                          .gripper = [](int episode, int frame) {
                            const auto place = static_cast<float>(frame);
                            return episode == 0 ? place / 90 : 40 + place / 10;
                          }});
  // numpy.quantile gives these.
  EXPECT_NEAR(Actions(*data).statistics().q01(2), 0.111, 1e-5);
  EXPECT_NEAR(Actions(*data).statistics().q99(2), 48.901, 1e-5);
}

TEST_F(JobDataTest, TheJobOverridesTheFamilysNormalization) {
  const auto data =
      Open({.cameras = {}}, "normalization { action: QUANTILES }");
  EXPECT_EQ(Actions(*data).normalization(), v1::Normalization::QUANTILES);
  EXPECT_EQ(FindFeature(data->profile(), kState)->vector().normalization(),
            v1::Normalization::MEAN_STD);
}

TEST_F(JobDataTest, TheOnlyEpisodeIsForTraining) {
  const auto data = Open({.lengths = {5}}, "validation_fraction: 0.5");
  EXPECT_EQ(data->profile().training_samples(), 5);
  EXPECT_THAT(data->warnings(),
              ElementsAre(HasSubstr("validation_fraction has no effect")));
}

TEST_F(JobDataTest, FingerprintFollowsRowsAndPictures) {
  const auto fingerprint = [&](const Recording& recording) {
    return Open(recording)->profile().fingerprint();
  };
  const std::string plain = fingerprint({});
  EXPECT_EQ(fingerprint({}), plain);
  EXPECT_NE(fingerprint({.lengths = {9, 14, 5}}), plain);
  EXPECT_NE(fingerprint({.cameras = {{kCamera, "libopenh264"}}}), plain);
  EXPECT_NE(fingerprint(
                {.gripper = [](int, int frame) { return frame == 3 ? 8 : 7; }}),
            plain);
}

TEST_F(JobDataTest, SaysWhatTheFamilyMisses) {
  WriteRecording(dir_.path());
  EXPECT_THAT(ErrorOf(TryOpen("",
                              "columns { name: 'actions.joints' from: 'action' "
                              "} exclude_features: 'action'")),
              AllOf(HasSubstr("needs a column named action"),
                    HasSubstr("actions.joints")));
}

}  // namespace
}  // namespace vla::test

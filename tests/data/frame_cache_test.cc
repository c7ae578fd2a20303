#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "tests/support/cache.h"
#include "tests/support/recording.h"
#include "worker/data/job_data.h"

namespace vla::test {
namespace {

// The recordings have 29 frames.
class FrameCacheTest : public ::testing::Test {
 protected:
  std::unique_ptr<JobData> Open(const std::string& data,
                                const ContentCache* cache,
                                const std::string& more = "") const {
    const v1::Job job = Must(ReadJobFile(
        Write(dir_ / "job.yaml",
              absl::StrCat("model: {act: {chunk_size: 2}}\ntrain: {steps: 1}\n",
                           "data: {", data, "}\n", more))));
    return Must(JobData::Open(WithDefaults(job), cache));
  }

  // Reads every frame out of order, with the cache and without, and returns
  // what the cache had.
  std::string Compare(const std::string& data = "datasets: [{path: one}]",
                      const std::string& more = "") const {
    const auto plain = Open(data, nullptr);
    std::vector<int64_t> samples(plain->training().samples);
    for (int64_t i = 0; i < std::ssize(samples); ++i)
      samples[i] = i * 11 % std::ssize(samples);
    const TensorMap expected = Must(plain->NewReader()->Read(samples)).tensors;
    const TensorMap actual =
        Must(Open(data, cache_.get(), more)->NewReader()->Read(samples))
            .tensors;
    for (const auto& [name, tensor] : expected)
      EXPECT_TRUE(actual.at(name).equal(tensor)) << name;
    return cache_->TakeSummary();
  }

  TempDir dir_;
  std::unique_ptr<ContentCache> cache_ =
      Must(ContentCache::Open(dir_ / "cache", 64 << 20));
};

class FrameCodecTest : public FrameCacheTest,
                       public ::testing::WithParamInterface<const char*> {};

TEST_P(FrameCodecTest, ColdWarmEvictedAndDamagedGiveTheSamePixels) {
  WriteRecording(dir_ / "one",
                 {.version = "v3.0", .cameras = {{kCamera, GetParam()}}});
  EXPECT_EQ(Compare(), "cached 0/29 frames");
  EXPECT_EQ(Compare(), "cached 29/29 frames");
  const std::vector<fs::path> entries = CacheEntries(dir_ / "cache");
  for (int i = 0; i < 5; ++i) fs::remove(entries.at(i));
  for (int i = 5; i < 9; ++i) FlipByte(entries.at(i), 1000);
  EXPECT_EQ(Compare(), "cached 20/29 frames");
  EXPECT_EQ(Compare(), "cached 29/29 frames");
}

TEST_P(FrameCodecTest, FollowsTheContentAndNotThePath) {
  Recording recording = {.cameras = {{kCamera, GetParam()}}};
  WriteRecording(dir_ / "one", recording);
  Compare();
  fs::rename(dir_ / "one", dir_ / "moved");
  EXPECT_EQ(Compare("datasets: [{path: moved}]"), "cached 29/29 frames");
  recording.stamp = [](int episode, int frame) {
    return Stamp(episode, episode == 1 ? frame + 20 : frame);
  };
  WriteRecording(dir_ / "one", recording);
  EXPECT_EQ(Compare(), "cached 15/29 frames");
}

INSTANTIATE_TEST_SUITE_P(Codecs, FrameCodecTest,
                         ::testing::Values("libaom-av1", "libopenh264", "mpeg4",
                                           "png"));

TEST_F(FrameCacheTest, EachSizeHasItsOwnEntries) {
  WriteRecording(dir_ / "one");
  const auto sized = [&](const char* size) {
    return Compare(absl::StrCat("datasets: [{path: one}], image_size: ", size));
  };
  EXPECT_EQ(sized("[24, 32]"), "cached 0/29 frames");
  EXPECT_EQ(sized("[32, 24]"), "cached 0/29 frames");
  EXPECT_EQ(sized("[24, 32]"), "cached 29/29 frames");
}

TEST_F(FrameCacheTest, KeepsFoldersOfDataSetsAndJoinedCameras) {
  WriteRecording(dir_ / "all" / "a",
                 {.cameras = {{"left", "mpeg4"}, {"right", "png"}}});
  const auto joined = [&](const char* parts) {
    return Compare(absl::StrCat("datasets: [{path: all, cameras: [{name: ",
                                kCamera, ", from: ", parts, "}]}]"));
  };
  EXPECT_EQ(joined("[left, right]"), "cached 0/29 frames");
  EXPECT_EQ(joined("[right, left]"), "cached 0/29 frames");
  EXPECT_EQ(joined("[left, right]"), "cached 29/29 frames");
}

TEST_F(FrameCacheTest, AJobCanDoWithoutIt) {
  WriteRecording(dir_ / "one");
  EXPECT_EQ(Compare("datasets: [{path: one}]", "cache: {frames: false}"), "");
  EXPECT_THAT(CacheEntries(dir_ / "cache"), IsEmpty());
}

TEST_F(FrameCacheTest, DoesNotHideThatAVideoIsDamaged) {
  WriteRecording(dir_ / "one");
  Compare();
  const auto data = Open("datasets: [{path: one}]", cache_.get());
  for (const auto& file : fs::recursive_directory_iterator(dir_ / "one")) {
    if (file.path().extension() == ".mp4") fs::resize_file(file, 60);
  }
  EXPECT_THAT(ErrorOf(data->NewReader()->Read(std::vector<int64_t>{0})),
              HasSubstr("cannot decode frame 0"));
}

}  // namespace
}  // namespace vla::test

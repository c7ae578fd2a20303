// Recordings of real robots, from ../shared/data or VLA_TEST_DATA.
#include <cstdlib>
#include <set>

#include "absl/strings/str_replace.h"
#include "common/base/random.h"
#include "tests/support/recording.h"
#include "tests/support/testing.h"
#include "worker/data/dataset.h"

namespace vla::test {
namespace {

struct Sample {
  std::string name;
  int64_t rows;
  int cameras;
};

void PrintTo(const Sample& sample, std::ostream* out) {
  *out << absl::StrReplaceAll(sample.name, {{"-", "_"}});
}

// In these sets, a camera's files in the order of their names have all its
// rows.
std::vector<uint32_t> DecodeInOrder(const fs::path& root,
                                    const Dataset& dataset,
                                    const std::string& camera) {
  std::set<fs::path> videos;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    if (entry.path().extension() == ".mp4" &&
        std::ranges::count(entry.path(), fs::path(camera)) > 0) {
      videos.insert(entry.path());
    }
  }
  std::vector<uint32_t> sums;
  for (const fs::path& video : videos) {
    std::ranges::copy(DecodeFrontToBack(video), std::back_inserter(sums));
  }
  const auto pictures = dataset.NewFrameReader();
  for (size_t episode = 0;
       videos.empty() && episode < dataset.episodes().size(); ++episode) {
    for (int64_t frame = 0; frame < dataset.episodes()[episode].length;
         ++frame) {
      sums.push_back(PixelCrc(Must(pictures->Read(camera, episode, frame))));
    }
  }
  return sums;
}

class RealDataTest : public ::testing::TestWithParam<Sample> {};

TEST_P(RealDataTest, EveryFrameAtRandomEqualsAFrontToBackDecode) {
  const char* chosen = std::getenv("VLA_TEST_DATA");
  const fs::path root =
      (chosen ? chosen : SourcePath("../shared/data")) / GetParam().name;
  if (!Exists(root)) GTEST_SKIP() << "there is no data set at " << root;
  const auto dataset = Must(OpenDataset(root));
  const std::vector<Episode>& episodes = dataset->episodes();
  const int64_t rows = episodes.back().first_row + episodes.back().length;
  ASSERT_EQ(rows, GetParam().rows);

  int cameras = 0;
  const auto reader = dataset->NewFrameReader();
  for (const v1::Feature& feature : dataset->contents().features()) {
    if (feature.has_text()) {
      EXPECT_EQ(Must(dataset->ReadTexts(feature.name())).rows.size(), rows);
      continue;
    }
    if (feature.has_vector()) {
      const Column column =
          Must(dataset->ReadColumns({feature.name()})).at(feature.name());
      EXPECT_EQ(column.values.size(), rows * column.width);
      continue;
    }
    ++cameras;
    const std::vector<uint32_t> expected =
        DecodeInOrder(root, *dataset, feature.name());
    ASSERT_EQ(expected.size(), rows);
    const Permutation shuffled(rows, 7);
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t row = shuffled[i];
      const auto episode =
          std::ranges::upper_bound(episodes, row, {}, &Episode::first_row) - 1;
      const ImageView image =
          Must(reader->Read(feature.name(), episode - episodes.begin(),
                            row - episode->first_row));
      ASSERT_EQ(PixelCrc(image), expected[row])
          << feature.name() << ", row " << row;
    }
  }
  EXPECT_EQ(cameras, GetParam().cameras);
}

INSTANTIATE_TEST_SUITE_P(
    All, RealDataTest,
    ::testing::Values(
        Sample{"cr5-v21", 6758, 1}, Sample{"derived-g1-images-v30", 587, 1},
        Sample{"derived-g1-v30", 1425, 1}, Sample{"fractal-v30", 37, 1},
        Sample{"g1-v21", 4207, 1}, Sample{"gr1-picknplace-v20", 2096, 1},
        Sample{"rebot-v30", 871, 0}, Sample{"robomind-franka-v30", 90, 3},
        Sample{"tiny-images-v21", 6, 1}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace vla::test

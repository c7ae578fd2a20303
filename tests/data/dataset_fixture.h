#ifndef VLA_TESTS_DATA_DATASET_FIXTURE_H_
#define VLA_TESTS_DATA_DATASET_FIXTURE_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "tests/support/recording.h"
#include "tests/support/testing.h"
#include "worker/data/dataset.h"

namespace vla::test {

// Reads in order, and then shuffled.
inline void ExpectEveryRowHasItsOwnFrame(const Dataset& dataset) {
  std::vector<std::pair<size_t, int>> rows;
  for (size_t episode = 0; episode < dataset.episodes().size(); ++episode) {
    for (int frame = 0; frame < dataset.episodes()[episode].length; ++frame)
      rows.emplace_back(episode, frame);
  }
  const Column state =
      Must(dataset.ReadColumns({"observation.state"})).begin()->second;
  const auto reader = dataset.NewFrameReader();
  const int64_t count = std::ssize(rows);
  for (int64_t i = 0; i < 2 * count; ++i) {
    const int64_t row = i < count ? i : Permutation(count, 1)[i - count];
    const auto [episode, frame] = rows[row];
    const int64_t index = dataset.episodes()[episode].index;
    EXPECT_THAT(std::span(&state.values.at(2 * row), 2),
                ElementsAre(index, frame));
    for (const v1::Feature& feature : dataset.contents().features()) {
      if (!feature.has_camera()) continue;
      EXPECT_EQ(ReadStamp(Must(reader->Read(feature.name(), episode, frame))),
                Stamp(index, frame))
          << feature.name();
    }
  }
}

inline std::vector<std::string> FeatureNames(const Dataset& dataset) {
  std::vector<std::string> names;
  for (const v1::Feature& feature : dataset.contents().features())
    names.push_back(feature.name());
  return names;
}

class DatasetTest : public ::testing::Test {
 protected:
  // Replaces what was there.
  void Make(const Recording& recording = {}) {
    fs::remove_all(root_);
    WriteRecording(root_, recording);
    recording_ = recording;
  }
  // It must have all that was recorded and is wanted.
  std::unique_ptr<Dataset> Open(const Wanted& wanted = {}) const {
    auto dataset = Must(OpenDataset(root_, wanted));
    std::vector<int64_t> lengths;
    for (int i = 0; i < std::ssize(recording_.lengths); ++i) {
      if (wanted.episode(i)) lengths.push_back(recording_.lengths[i]);
    }
    std::vector<int64_t> found;
    for (const Episode& episode : dataset->episodes())
      found.push_back(episode.length);
    EXPECT_EQ(found, lengths);
    for (const auto& [camera, encoder] : recording_.cameras) {
      EXPECT_EQ(std::ranges::count(FeatureNames(*dataset), camera),
                wanted.camera(camera) ? 1 : 0);
    }
    ExpectEveryRowHasItsOwnFrame(*dataset);
    return dataset;
  }
  std::unique_ptr<Dataset> Check(const Recording& recording) {
    Make(recording);
    return Open();
  }
  std::string OpenError() const { return ErrorOf(OpenDataset(root_)); }
  std::string Refusal(const Recording& recording) {
    Make(recording);
    return OpenError();
  }

  // Of version 2.
  fs::path Video(int episode) const {
    return root_ / "videos" / kCamera / absl::StrCat(episode, ".mp4");
  }
  fs::path Data(int episode) const {
    return root_ / absl::StrFormat("data/chunk-%03d/episode_%06d.parquet",
                                   episode / 2, episode);
  }

  TempDir dir_;
  fs::path root_ = dir_ / "set";
  Recording recording_;
};

}  // namespace vla::test

#endif  // VLA_TESTS_DATA_DATASET_FIXTURE_H_

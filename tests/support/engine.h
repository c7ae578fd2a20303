// Training without a cluster or a data set. Uses only the engine, so that these
// tests also run from the GPU bundle.
#ifndef VLA_TESTS_SUPPORT_ENGINE_H_
#define VLA_TESTS_SUPPORT_ENGINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/testing.h"
#include "worker/train/trainer.h"

namespace vla::test {

// The first GPU if VLA_TEST_DEVICE is "cuda", else the CPU. Either is set up
// for repeatable results in full fp32.
at::Device TestDevice();
// Ranks cannot share a GPU.
bool HasRoomFor(int ranks);

// Doubles in [0, 1), which the references' scripts can make too.
at::Tensor Uniform(uint64_t seed, at::IntArrayRef shape);

// |actual - expected| / |expected|, in the Euclidean norm.
double RelativeError(const at::Tensor& actual, const at::Tensor& expected);

// A small model of each family and of its variants, as the text of a job's
// `model`.
const std::map<std::string, std::string>& TinyModels();
// Six steps of a tiny ACT without dropout, with `changes` merged in.
v1::Job TinyJob(const std::string& changes = "");

// `data` with one data set, which has its features and that many samples.
v1::DataProfile OneRobot(int64_t samples, v1::DataProfile data = {});

// Random samples in which the action follows from the state. Sample i has i % 4
// padded steps at the end of a window. A job that needs a camera and a
// teacher's features always gets them, and a language model conversations.
class SyntheticData final : public SampleSource {
 public:
  struct Cameras {
    int count;
    int height = 32;
    int width = 32;
  };

  SyntheticData(const v1::Job& job, Cameras cameras, int64_t samples = 20);
  SyntheticData(const v1::Job& job, bool with_camera, int64_t samples = 20)
      : SyntheticData(job, Cameras{with_camera ? 1 : 0}, samples) {}

  const v1::DataProfile& profile() const override { return description; }
  std::unique_ptr<SampleReader> NewReader() const override;
  Samples Read(std::span<const int64_t> samples) const;

  v1::DataProfile description;
  // Their states are infinite.
  std::set<int64_t> poisoned;

 private:
  DataNeeds needs_;
};

// A profile with no samples, for a job that fits nothing.
class Described final : public SampleSource {
 public:
  explicit Described(v1::DataProfile data) : data_(std::move(data)) {}
  const v1::DataProfile& profile() const override { return data_; }
  std::unique_ptr<SampleReader> NewReader() const override { return nullptr; }

 private:
  v1::DataProfile data_;
};

// As a new run builds it, with its weights unfilled.
absl::StatusOr<std::unique_ptr<Model>> NewModel(const v1::Job& job,
                                                const SampleSource& source);

class Recorder final : public Supervisor {
 public:
  void OnStart(const v1::TrainingStart& report) override { start = report; }
  void OnStep(const v1::Step& step) override { steps.push_back(step); }
  void OnWriting(const std::string& /*folder*/) override {}
  void OnCheckpoint(const v1::Checkpoint& checkpoint) override {
    checkpoints.emplace_back(checkpoint.path());
  }
  void OnWarning(const std::string& text) override { warnings.push_back(text); }
  void OnStraggler(const v1::Straggler& /*straggler*/) override {}
  void OnActivity(Activity /*activity*/) override {}
  void Log(const std::string& line) override { lines.push_back(line); }
  bool StopRequested() override { return ++polls_ == stop_at_poll; }
  int64_t SaveWanted() override { return save_wanted; }
  v1::ProfileOrder ProfileWanted() override { return profile_wanted; }
  void OnProfile(const v1::Profile& profile) override {
    profiles.push_back(profile);
  }

  std::vector<double> Losses() const;

  v1::TrainingStart start;
  std::vector<v1::Step> steps;
  std::vector<fs::path> checkpoints;
  std::vector<std::string> warnings;
  std::vector<std::string> lines;
  std::vector<v1::Profile> profiles;
  absl::Status status;
  // The loop asks once in each step.
  int stop_at_poll = 0;
  int64_t save_wanted = 0;
  v1::ProfileOrder profile_wanted;

 private:
  int polls_ = 0;
};

// Runs `body` on a thread for each rank, over the device's real backend.
void OnRanks(int size, const std::function<void(const Collective&)>& body);

// Trains alone, and puts any error into the result's status.
Recorder TrainAlone(const v1::Job& job, const SampleSource& data,
                    const fs::path& folder,
                    const std::vector<fs::path>& resume_from = {},
                    at::Device device = TestDevice());

// Whether the second checkpoint holds all the tensors of the first.
::testing::AssertionResult SameBits(const fs::path& a, const fs::path& b);

::testing::AssertionResult Close(const std::vector<double>& actual,
                                 const std::vector<double>& expected,
                                 double tolerance);

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_ENGINE_H_

// Times a job's updates on one batch of noise, for timing.py, and prints JSON.
//
//   vla-step-timer JOB CAMERAS HEIGHT WIDTH WARMUP_STEPS
//
// JOB is in Protobuf's text format.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <optional>

#include "absl/time/clock.h"
#include "nlohmann/json.hpp"
#include "tests/support/engine.h"
#include "worker/models/two_towers/batch.h"
#include "worker/train/learner.h"

namespace vla::test {
namespace {

// On the device: drawing billions of weights as a job does would take minutes.
void FillRoughly(const TrainingState& state) {
  for (const auto& [name, slice] : state.Weights()) {
    if (slice.shape.size() > 1) {
      slice.values.normal_(0, 0.02);
    } else {
      slice.values.fill_(name.ends_with("bias") ? 0 : 1);
    }
  }
}

nlohmann::json TimeUpdates(const v1::Job& job, SyntheticData::Cameras cameras,
                           int warmup) {
  const at::Device device = Must(SetUpDevice(job, 0));
  const SyntheticData data(job, cameras);
  const auto model = Must(NewModel(job, data));
  const auto learner =
      Must(Learner::Create(job.train(), *model, Collective(device)));
  FillRoughly(learner->State());
  if (job.train().cuda_graphs()) {
    Must(CheckReplayable(job.train(), *model));
    learner->ReplayPasses(NewGraphRecorder(device));
  }
  std::vector<int64_t> samples(job.train().batch_size());
  std::iota(samples.begin(), samples.end(), 0);
  MicroBatch batch = {
      model->Prepare(data.Read(samples), std::vector<uint64_t>(samples.size())),
      0, std::ssize(samples)};
  // As the loader leaves it.
  for (auto& [name, tensor] : batch.batch) {
    if (device.is_cuda()) tensor = tensor.pin_memory();
  }

  // As in a job, a step's results are read once the next is under way.
  std::vector<double> seconds;
  std::optional<PendingUpdate> pending;
  absl::Time last = absl::Now();
  for (int64_t step = 0; step <= job.train().steps(); ++step) {
    PendingUpdate next = learner->Update({batch}, 1, {});
    if (pending && !std::isfinite(learner->Await(*pending).grad_norm))
      throw std::runtime_error("the gradient is not finite");
    pending = std::move(next);
    const absl::Time now = absl::Now();
    if (step > warmup) seconds.push_back(absl::ToDoubleSeconds(now - last));
    last = now;
  }
  learner->Await(*pending);
  std::ranges::sort(seconds);
  const auto ids = batch.batch.find(two_towers::kIds);
  return {{"samples_per_second",
           job.train().batch_size() / seconds.at(seconds.size() / 2)},
          {"tokens", ids == batch.batch.end() ? 0 : ids->second.size(1)}};
}

}  // namespace
}  // namespace vla::test

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr
        << "usage: vla-step-timer JOB CAMERAS HEIGHT WIDTH WARMUP_STEPS\n";
    return 2;
  }
  try {
    std::cout << vla::test::TimeUpdates(vla::test::Parse<vla::v1::Job>(argv[1]),
                                        {std::stoi(argv[2]), std::stoi(argv[3]),
                                         std::stoi(argv[4])},
                                        std::stoi(argv[5]))
              << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}

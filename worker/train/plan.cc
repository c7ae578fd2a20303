#include "worker/train/plan.h"

#include <algorithm>
#include <cmath>

#include "common/base/random.h"

namespace vla {

Plan::Plan(const v1::Job& job, const v1::DataProfile& data)
    : Schedule(job.train(), data.training_samples()),
      train_(job.train()),
      checkpoint_(job.checkpoint()),
      evaluation_(job.evaluation()),
      samples_(data.training_samples()) {
  int64_t sample = 0;
  int64_t place = 0;
  double share = 0;
  int64_t still_to_come = data.datasets_size();
  for (const v1::DatasetProfile& dataset : data.datasets()) {
    share += dataset.share();
    // However small its share, no data set goes without a place.
    const int64_t end =
        std::clamp<int64_t>(std::llround(share * static_cast<double>(samples_)),
                            place + 1, samples_ - --still_to_come);
    streams_.push_back(
        {sample, dataset.training_samples(), place, end - place});
    sample += dataset.training_samples();
    place = end;
  }
}

int64_t Plan::SampleAt(int64_t place) const {
  const auto seed = static_cast<uint64_t>(train_.seed());
  const int64_t epoch = place / samples_;
  const int64_t shuffled = Permutation(
      samples_,
      DeriveSeed("order",
                 {seed, static_cast<uint64_t>(epoch)}))[place % samples_];
  const Stream& stream =
      *(std::ranges::upper_bound(streams_, shuffled, {}, &Stream::first_place) -
        1);
  const int64_t own_place = shuffled - stream.first_place;
  if (stream.places == stream.samples) return stream.first_sample + own_place;
  const int64_t drawn = epoch * stream.places + own_place;
  const Permutation order(
      stream.samples,
      DeriveSeed("stream", {seed, static_cast<uint64_t>(stream.first_sample),
                            static_cast<uint64_t>(drawn / stream.samples)}));
  return stream.first_sample + order[drawn % stream.samples];
}

bool Plan::SavesAfter(int64_t step) const {
  return step == total_steps() || EndsInterval(checkpoint_, step) ||
         !SuitesDueAfter(step).empty();
}

std::vector<std::string> Plan::SuitesDueAfter(int64_t step) const {
  std::vector<std::string> names;
  for (const v1::Suite& suite : evaluation_.suites()) {
    if (EndsInterval(suite, step) || (step == 0 && suite.at_start()) ||
        (step == total_steps() && suite.at_end())) {
      names.push_back(suite.name());
    }
  }
  return names;
}

MicroBatchPlan Plan::MicroBatch(int64_t step, int number) const {
  const auto seed = static_cast<uint64_t>(train_.seed());
  const int64_t step_start = (step - 1) * train_.batch_size();
  const int64_t begin =
      step_start + int64_t{number} * train_.micro_batch_size();
  const int64_t end = std::min(begin + train_.micro_batch_size(),
                               step_start + train_.batch_size());
  MicroBatchPlan plan;
  for (int64_t place = begin; place < end; ++place) {
    plan.samples.push_back(SampleAt(place));
    plan.seeds.push_back(
        DeriveSeed("sample", {seed, static_cast<uint64_t>(place)}));
  }
  // Counted, not hashed: the CPU's generator reads 32 bits of a seed, and
  // hashes that short would repeat within a run.
  plan.dropout_seed =
      DeriveSeed("dropout", {seed}) + (step - 1) * micro_batches() + number;
  return plan;
}

}  // namespace vla

#include "worker/train/plan.h"

#include <algorithm>

#include "common/base/random.h"

namespace vla {

Plan::Plan(const v1::Job& job, int64_t training_samples)
    : Schedule(job.train(), training_samples),
      train_(job.train()),
      checkpoint_(job.checkpoint()),
      evaluation_(job.evaluation()),
      samples_(training_samples) {}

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
    const auto epoch = static_cast<uint64_t>(place / samples_);
    const Permutation order(samples_, DeriveSeed("order", {seed, epoch}));
    plan.samples.push_back(order[place % samples_]);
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

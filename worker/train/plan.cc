#include "worker/train/plan.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/base/random.h"

namespace vla {
namespace {

// So that 0.1 epochs of 80 steps are 8 steps, however 0.1 was rounded.
constexpr double kSlack = 1e-12;

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

Plan::Plan(const v1::Job& job, int64_t training_samples)
    : train_(job.train()),
      checkpoint_(job.checkpoint()),
      evaluation_(job.evaluation()),
      samples_(training_samples),
      total_steps_(train_.has_epochs() ? StepsIn(train_.epochs())
                                       : train_.steps()),
      warmup_steps_(train_.schedule().has_warmup_epochs()
                        ? StepsIn(train_.schedule().warmup_epochs())
                        : train_.schedule().warmup_steps()),
      horizon_(total_steps_) {
  const v1::ScheduleSettings& schedule = train_.schedule();
  if (schedule.has_decay_steps()) horizon_ = schedule.decay_steps();
  if (schedule.has_decay_epochs()) horizon_ = StepsIn(schedule.decay_epochs());
}

int64_t Plan::StepsIn(double epochs) const {
  return std::llround(
      std::ceil(epochs * Ratio(samples_, train_.batch_size()) * (1 - kSlack)));
}

int Plan::micro_batches() const {
  return (train_.batch_size() - 1) / train_.micro_batch_size() + 1;
}

double Plan::Epoch(int64_t step) const {
  return Ratio(step * train_.batch_size(), samples_);
}

double Plan::RateFactor(int64_t step) const {
  const v1::ScheduleSettings& schedule = train_.schedule();
  if (step <= warmup_steps_) return Ratio(step, warmup_steps_);
  if (schedule.kind() == v1::ScheduleSettings::CONSTANT) return 1;
  const double done =
      step >= horizon_ ? 1
                       : Ratio(step - warmup_steps_, horizon_ - warmup_steps_);
  const double left = schedule.kind() == v1::ScheduleSettings::LINEAR
                          ? 1 - done
                          : (1 + std::cos(std::numbers::pi * done)) / 2;
  return std::lerp(schedule.min_lr() / train_.optimizer().lr(), 1.0, left);
}

template <typename Settings>
bool Plan::EndsInterval(const Settings& settings, int64_t step) const {
  if (step == 0) return false;
  if (!settings.has_every_epochs()) {
    return settings.every_steps() > 0 && step % settings.every_steps() == 0;
  }
  const auto intervals = [&](int64_t done) {
    return std::floor(Epoch(done) / settings.every_epochs() * (1 + kSlack));
  };
  return intervals(step) > intervals(step - 1);
}

bool Plan::SavesAfter(int64_t step) const {
  return step == total_steps_ || EndsInterval(checkpoint_, step) ||
         !SuitesDueAfter(step).empty();
}

std::vector<std::string> Plan::SuitesDueAfter(int64_t step) const {
  std::vector<std::string> names;
  for (const v1::Suite& suite : evaluation_.suites()) {
    if (EndsInterval(suite, step) || (step == 0 && suite.at_start()) ||
        (step == total_steps_ && suite.at_end())) {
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

#ifndef VLA_COMMON_JOB_SCHEDULE_H_
#define VLA_COMMON_JOB_SCHEDULE_H_

#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>

#include "proto/job.pb.h"

namespace vla {

// A run's length and learning rate, by step, which counts from 1. It is only a
// header, so that the engine needs no more of this folder.
class Schedule {
 public:
  // REQUIRES: `train` is resolved, and `samples` is positive.
  Schedule(v1::TrainSettings train, int64_t samples)
      : train_(std::move(train)), samples_(samples) {}

  int64_t total_steps() const {
    return train_.has_epochs() ? StepsIn(train_.epochs()) : train_.steps();
  }

  int64_t warmup_steps() const {
    const v1::ScheduleSettings& schedule = train_.schedule();
    return schedule.has_warmup_epochs() ? StepsIn(schedule.warmup_epochs())
                                        : schedule.warmup_steps();
  }

  // Where the decay ends.
  int64_t horizon() const {
    const v1::ScheduleSettings& schedule = train_.schedule();
    if (schedule.has_decay_epochs()) return StepsIn(schedule.decay_epochs());
    return schedule.has_decay_steps() ? schedule.decay_steps() : total_steps();
  }

  // Passes over the samples once `step` is done.
  double Epoch(int64_t step) const {
    return Ratio(step * train_.batch_size(), samples_);
  }

  // What every group's learning rate is multiplied by.
  double RateFactor(int64_t step) const {
    const v1::ScheduleSettings& schedule = train_.schedule();
    const int64_t warmup = warmup_steps();
    if (step <= warmup) return Ratio(step, warmup);
    if (schedule.kind() == v1::ScheduleSettings::CONSTANT) return 1;
    const double done =
        step >= horizon() ? 1 : Ratio(step - warmup, horizon() - warmup);
    const double left = schedule.kind() == v1::ScheduleSettings::LINEAR
                            ? 1 - done
                            : (1 + std::cos(std::numbers::pi * done)) / 2;
    return std::lerp(schedule.min_lr() / train_.optimizer().lr(), 1.0, left);
  }

  // Whether `settings`, by its `every_steps` or `every_epochs`, names this
  // step.
  template <typename Settings>
  bool EndsInterval(const Settings& settings, int64_t step) const {
    if (step == 0) return false;
    if (!settings.has_every_epochs())
      return settings.every_steps() > 0 && step % settings.every_steps() == 0;
    const auto intervals = [&](int64_t done) {
      return std::floor(Epoch(done) / settings.every_epochs() * (1 + kSlack));
    };
    return intervals(step) > intervals(step - 1);
  }

 private:
  // So that 0.1 epochs of 80 steps are 8 steps, however 0.1 was rounded.
  static constexpr double kSlack = 1e-12;

  static double Ratio(int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  // The first step that completes that many epochs.
  int64_t StepsIn(double epochs) const {
    return std::llround(std::ceil(
        epochs * Ratio(samples_, train_.batch_size()) * (1 - kSlack)));
  }

  v1::TrainSettings train_;
  int64_t samples_;
};

// In one step. REQUIRES: `train` is resolved.
inline int MicroBatches(const v1::TrainSettings& train) {
  return (train.batch_size() - 1) / train.micro_batch_size() + 1;
}

}  // namespace vla

#endif  // VLA_COMMON_JOB_SCHEDULE_H_

#ifndef VLA_WORKER_COMMAND_TRAINER_HISTORY_H_
#define VLA_WORKER_COMMAND_TRAINER_HISTORY_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "absl/time/time.h"
#include "common/base/files.h"
#include "proto/worker.pb.h"
#include "worker/command/statement.h"

namespace vla {

// Turns a trainer's statements into the reports that a rank of ours would send.
//
// Training counts as started at the first statement, and just before its step.
// So the history of earlier attempts is kept up to wherever the trainer really
// goes on, even if it found its checkpoint by itself.
class TrainerHistory {
 public:
  // Beyond the burst, newer steps and checkpoints replace those that wait.
  static constexpr double kBurstReports = 10'000;
  static constexpr double kReportsPerSecond = 200;
  static constexpr size_t kMaxMetrics = 256;
  static constexpr size_t kMaxMetricNameBytes = 100;
  static constexpr size_t kMaxWarnings = 20;

  using Sink = std::function<void(const v1::RankReport&)>;

  // The trainer was told to go on after `resumed_step`.
  TrainerHistory(const v1::CommandSettings& command, int64_t resumed_step,
                 Sink sink);

  // A step is held back, since further lines may add to it.
  void Add(const Statement& statement, absl::Time now);
  // Sends what is held back, as far as the rate allows. A step that gets more
  // metrics afterwards is sent again.
  void Flush(absl::Time now);
  // The trainer is asked to stop, and may break off a save that it has begun.
  void Interrupt() { save_interrupted_ = true; }
  // Sends all. A trainer that has ended well has finished any other last save.
  void Close(bool ended_well);

  // Once for each `topic`.
  void Warn(const std::string& topic, const std::string& text);

 private:
  void Start();
  void MoveTo(int64_t step, absl::Time now);
  void SetMetric(const std::string& name, double value);
  void FinishSave();
  void SendHeld();

  const fs::path working_dir_;
  const int64_t total_steps_;
  const int64_t resumed_step_;
  const Sink sink_;

  // The newest, with the time at which it was first heard of.
  std::optional<v1::Step> step_;
  absl::Time step_time_;
  bool step_is_held_ = false;
  std::optional<v1::Checkpoint> saving_;
  bool save_interrupted_ = false;
  std::optional<v1::Checkpoint> saved_;

  double allowance_ = kBurstReports;
  absl::Time allowance_time_ = absl::InfinitePast();
  std::set<std::string> metrics_;
  std::set<std::string> warned_;
};

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_TRAINER_HISTORY_H_

#include "worker/command/trainer_history.h"

#include <algorithm>
#include <cmath>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr double kMaxEpoch = 1e15;

int64_t BytesOf(const fs::path& path) {
  // The worker takes a long silence for a hang.
  constexpr int kMaxEntries = 10'000;
  std::error_code error;
  const auto size = [&](const fs::path& file) {
    const auto bytes = static_cast<int64_t>(fs::file_size(file, error));
    return error ? 0 : bytes;
  };
  int64_t bytes = size(path);
  fs::recursive_directory_iterator entry(path, error);
  for (int i = 0; i < kMaxEntries && entry != fs::end(entry); ++i) {
    bytes += size(entry->path());
    entry.increment(error);
  }
  return bytes;
}

}  // namespace

TrainerHistory::TrainerHistory(const v1::CommandSettings& command,
                               int64_t resumed_step, Sink sink)
    : working_dir_(command.working_dir()),
      total_steps_(command.steps()),
      resumed_step_(resumed_step),
      sink_(std::move(sink)) {}

void TrainerHistory::Add(const Statement& statement, absl::Time now) {
  if (!statement.ignored_key.empty()) {
    Warn("key", absl::StrCat("ignored ", Quoted(statement.ignored_key),
                             " in a report, since it is no number"));
  }
  if (!statement.step && !step_) {
    Warn("no step", "ignored what the trainer said before it gave a step");
    return;
  }
  const int64_t step = statement.step ? *statement.step : step_->step();
  if (step == 0) return;
  const bool first = !step_;
  if (first || step > step_->step()) {
    MoveTo(step, now);
    step_is_held_ |= statement.checkpoint.empty();
  }

  if (step == step_->step()) {
    for (const auto& [name, value] : statement.metrics) SetMetric(name, value);
    step_is_held_ |= !statement.metrics.empty();
  } else if (statement.checkpoint.empty()) {
    Warn("step back",
         absl::StrCat("ignored step ", step, ", which came after step ",
                      step_->step(), "; steps must count the whole run"));
  }
  if (first) Start();
  if (statement.checkpoint.empty()) return;
  if (saving_ && saving_->step() < step) FinishSave();
  saving_.emplace().set_step(step);
  save_interrupted_ = false;
  saving_->set_path(AbsolutePath(statement.checkpoint, working_dir_).string());
  if (!statement.saving) FinishSave();
}

void TrainerHistory::Start() {
  const int64_t step = step_->step();
  v1::RankReport report;
  v1::TrainingStart& start = *report.mutable_start();
  // One that repeats its checkpoint's step has still resumed from it.
  start.set_step(step == resumed_step_ ? step : step - 1);
  if (resumed_step_ > 0) start.set_epoch(step_->epoch());
  start.set_total_steps(total_steps_);
  start.set_summary(absl::StrCat("the trainer has reached step ", step));
  sink_(report);
  if (step < resumed_step_) {
    Warn("not resumed",
         absl::StrCat("the trainer is at step ", step,
                      ", so it did not resume from step ", resumed_step_,
                      "; have it read VLA_CHECKPOINT, or set command.resume"));
  }
}

void TrainerHistory::MoveTo(int64_t step, absl::Time now) {
  if (saving_) FinishSave();
  Flush(now);
  if (step_is_held_) {
    Warn("rate", absl::StrCat("the trainer reports over ", kReportsPerSecond,
                              " steps a second, so some are left out"));
  }
  v1::Step next;
  next.set_step(step);
  next.set_loss(kNotReported);
  next.set_grad_norm(kNotReported);
  next.set_lr(kNotReported);
  if (step_) {
    next.set_epoch(step_->epoch());
    (*next.mutable_values())["step_seconds"] =
        absl::ToDoubleSeconds(now - step_time_) /
        static_cast<double>(step - step_->step());
  }
  step_ = std::move(next);
  step_time_ = now;
}

void TrainerHistory::SetMetric(const std::string& name, double value) {
  if (name == "loss") {
    step_->set_loss(value);
  } else if (name == "grad_norm") {
    step_->set_grad_norm(value);
  } else if (name == "lr") {
    step_->set_lr(value);
  } else if (const bool epoch = name == "epoch";
             (epoch || name == "step_seconds" ||
              name == "checkpoint_seconds") &&
             (std::isnan(value) || value < 0 || value > kMaxEpoch)) {
    // The coordinator reckons with these.
    Warn(name, absl::StrCat("ignored ", FormatNumber(value), " as ", name));
  } else if (epoch) {
    step_->set_epoch(value);
  } else if (name.empty() || name.size() > kMaxMetricNameBytes ||
             Printable(name) != name) {
    Warn("name", absl::StrCat("ignored the metric ", Quoted(name),
                              ": a name is plain text of 1 to ",
                              kMaxMetricNameBytes, " bytes"));
  } else if (metrics_.size() == kMaxMetrics && !metrics_.contains(name)) {
    Warn("metrics", absl::StrCat("ignored the metric ", Quoted(name),
                                 ": a job has at most ", kMaxMetrics));
  } else {
    metrics_.insert(name);
    (*step_->mutable_values())[name] = value;
  }
}

void TrainerHistory::FinishSave() {
  v1::Checkpoint checkpoint = *std::exchange(saving_, std::nullopt);
  if (Printable(checkpoint.path()) == checkpoint.path() &&
      Exists(checkpoint.path())) {
    saved_ = std::move(checkpoint);
  } else {
    Warn("checkpoint",
         absl::StrCat("ignored the checkpoint of step ", checkpoint.step(),
                      ": there is no ", checkpoint.path()));
  }
}

void TrainerHistory::Flush(absl::Time now) {
  const double elapsed =
      absl::ToDoubleSeconds(now - std::exchange(allowance_time_, now));
  allowance_ = std::min(
      kBurstReports, allowance_ + std::max(elapsed, 0.0) * kReportsPerSecond);
  if (allowance_ >= 1) SendHeld();
}

void TrainerHistory::Close(bool ended_well) {
  if (ended_well && saving_ && !save_interrupted_) FinishSave();
  SendHeld();
}

void TrainerHistory::SendHeld() {
  v1::RankReport report;
  if (std::exchange(step_is_held_, false)) {
    *report.mutable_step() = *step_;
    sink_(report);
    --allowance_;
  }
  if (saved_) {
    saved_->set_bytes(BytesOf(saved_->path()));
    *report.mutable_checkpoint() = *std::exchange(saved_, std::nullopt);
    sink_(report);
    --allowance_;
  }
}

void TrainerHistory::Warn(const std::string& topic, const std::string& text) {
  constexpr size_t kMaxBytes = 2000;
  if (warned_.size() >= kMaxWarnings || !warned_.insert(topic).second) return;
  v1::RankReport report;
  report.set_warning(Printable(text.substr(0, kMaxBytes)));
  sink_(report);
}

}  // namespace vla

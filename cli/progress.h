#ifndef VLA_CLI_PROGRESS_H_
#define VLA_CLI_PROGRESS_H_

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "proto/coordinator.pb.h"

namespace vla {

// "12/200", or "12" while the total is unknown.
std::string Steps(const v1::JobStatus& job);
// Nothing for one that a trainer of the user's left out.
std::string DescribeMetric(double metric);
// "12.5 samples/s". REQUIRES: the job has a `seconds_per_step`.
std::string DescribeSpeed(const v1::JobStatus& job);

// "step 300, with success_rate 0.9". REQUIRES: job.has_best().
std::string DescribeBest(const v1::JobStatus& job);

// The headline of its result, or else why it has none.
std::string DescribeResult(const v1::Evaluation& evaluation);

// Empty if there are none.
std::string DescribeFailedEvaluations(const v1::JobStatus& job);

// At the present pace; nothing unless the job is running and has one.
std::optional<double> SecondsLeft(const v1::JobStatus& job);

// Shows a job's events and progress as they come. On a terminal the last line
// is a bar that is drawn again in place; anywhere else, lines are only added.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(std::FILE* out);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void Show(const v1::JobUpdate& update);
  // `done` is from 0 to 1, and the most important of `facts` comes first.
  void ShowProgress(double done, const std::vector<std::string>& facts);
  void Say(const std::string& line);

 private:
  void DrawBar(double done, const std::vector<std::string>& facts);
  // Unless `urgent`, only now and then.
  void AddProgressLine(const std::vector<std::string>& facts, bool urgent);
  void Write(const std::string& text);

  std::FILE* out_;
  bool terminal_;
  bool bar_drawn_ = false;
  std::string last_line_;
  absl::Time last_line_time_ = absl::InfinitePast();
};

}  // namespace vla

#endif  // VLA_CLI_PROGRESS_H_

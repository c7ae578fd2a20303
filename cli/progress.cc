#include "cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/table.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"
#include "common/job/results.h"

namespace vla {
namespace {

constexpr char kClearLine[] = "\r\x1b[K";
constexpr absl::Duration kLineInterval = absl::Seconds(2);

bool IsTerminal(std::FILE* out) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(out)) == 1 &&
         !(kind && std::string_view(kind) == "dumb");
}

// What there is to say of a job, the most important first.
std::vector<std::string> Facts(const v1::JobStatus& job) {
  std::vector<std::string> facts = {"step " + Steps(job)};
  if (!job.waiting_for().empty()) {
    facts.push_back("waiting for " + Printable(job.waiting_for()));
  } else if (job.state() == v1::JOB_STATE_RESTARTING ||
             job.state() == v1::JOB_STATE_PAUSED) {
    facts.push_back(StateName(job.state()));
  } else if (job.has_last_step()) {
    const v1::Step& step = job.last_step();
    if (IsReported(step.loss()))
      facts.push_back("loss " + FormatNumber(step.loss()));
    if (const std::optional<double> left = SecondsLeft(job)) {
      facts.push_back(FormatSeconds(*left) + " left");
    }
    if (job.seconds_per_step() > 0) {
      facts.push_back(DescribeSpeed(job));
    }
    if (IsReported(step.lr()))
      facts.push_back(absl::StrFormat("lr %.2e", step.lr()));
    if (job.epoch() > 0)
      facts.push_back(absl::StrFormat("epoch %.2f", job.epoch()));
  } else if (!HasEnded(job.state())) {
    const bool unheard = job.job().has_command() && !job.ranks().empty();
    facts.emplace_back(unheard ? "running, with no step reported" : "starting");
  }
  return facts;
}

}  // namespace

std::string Steps(const v1::JobStatus& job) {
  if (job.total_steps() == 0) return absl::StrCat(job.step());
  return absl::StrCat(job.step(), "/", job.total_steps());
}

std::string DescribeMetric(double metric) {
  return IsReported(metric) ? FormatNumber(metric) : "";
}

std::string DescribeSpeed(const v1::JobStatus& job) {
  if (job.job().has_command())
    return absl::StrFormat("%.2f steps/s", 1 / job.seconds_per_step());
  return absl::StrFormat("%.1f samples/s", job.job().train().batch_size() /
                                               job.seconds_per_step());
}

std::string DescribeBest(const v1::JobStatus& job) {
  return absl::StrCat("step ", job.best().step(), ", with ",
                      job.job().evaluation().best().metric(), " ",
                      FormatNumber(job.best().value()));
}

std::string DescribeResult(const v1::Evaluation& evaluation) {
  switch (evaluation.state()) {
    case v1::Evaluation::STATE_SUCCEEDED:
      return Headline(evaluation.result());
    case v1::Evaluation::STATE_RUNNING:
      return absl::StrCat("running on ", evaluation.worker(),
                          evaluation.shared() ? ", at low priority" : "");
    case v1::Evaluation::STATE_QUEUED:
      return evaluation.has_step() ? "waiting for its turn"
                                   : "waiting for the job to save a checkpoint";
    default:
      return evaluation.error();
  }
}

std::string DescribeFailedEvaluations(const v1::JobStatus& job) {
  if (job.failed_evaluations() == 0) return "";
  return absl::StrCat(Counted(job.failed_evaluations(), "evaluation"),
                      " failed; `vlactl evals ", job.id(), "` says why");
}

std::optional<double> SecondsLeft(const v1::JobStatus& job) {
  if (job.state() != v1::JOB_STATE_RUNNING || job.seconds_per_step() <= 0 ||
      !job.waiting_for().empty() || job.step() > job.total_steps()) {
    return std::nullopt;
  }
  return static_cast<double>(job.total_steps() - job.step()) *
         job.seconds_per_step();
}

ProgressDisplay::ProgressDisplay(std::FILE* out)
    : out_(out), terminal_(IsTerminal(out)) {}

ProgressDisplay::~ProgressDisplay() {
  if (bar_drawn_) Write("\n");
}

void ProgressDisplay::Write(const std::string& text) {
  std::fputs(text.c_str(), out_);
  std::fflush(out_);
}

void ProgressDisplay::Say(const std::string& line) {
  Write(absl::StrCat(std::exchange(bar_drawn_, false) ? kClearLine : "",
                     Printable(line), "\n"));
}

void ProgressDisplay::Show(const v1::JobUpdate& update) {
  for (const v1::Event& event : update.events()) {
    // The command itself reports the end.
    if (event.kind() == StateName(update.status().state()) &&
        HasEnded(update.status().state())) {
      continue;
    }
    const bool labelled = event.kind() == "warning" || event.kind() == "notice";
    Say(absl::StrCat(FormatTime(event.time_ms()).substr(11), "  ",
                     labelled ? event.kind() + ": " : "", event.message()));
  }
  const v1::JobStatus& job = update.status();
  const bool waiting = !job.waiting_for().empty();
  if (terminal_) {
    const auto total = static_cast<double>(job.total_steps());
    DrawBar(total > 0 ? static_cast<double>(job.step()) / total : 0,
            Facts(job));
  } else if (job.has_last_step() || waiting) {
    AddProgressLine(Facts(job), HasEnded(job.state()) || waiting);
  }
}

void ProgressDisplay::ShowProgress(double done,
                                   const std::vector<std::string>& facts) {
  if (terminal_) {
    DrawBar(done, facts);
  } else {
    AddProgressLine(facts, /*urgent=*/done >= 1);
  }
}

void ProgressDisplay::DrawBar(double done,
                              const std::vector<std::string>& facts) {
  constexpr int kLeastCells = 10;
  constexpr int kMostCells = 30;
  // A line that wraps cannot be drawn over.
  const int room = static_cast<int>(TerminalColumns(out_).value_or(80)) - 1;
  const int cells = std::clamp(room - 84, kLeastCells, kMostCells);
  const int filled = static_cast<int>(std::min(done, 1.0) * cells);
  std::string line = absl::StrCat("[", std::string(filled, '#'),
                                  std::string(cells - filled, '.'), "]");
  for (const std::string& fact : facts) {
    if (std::ssize(line) + 2 + std::ssize(fact) > room) break;
    absl::StrAppend(&line, "  ", fact);
  }
  Write(kClearLine + line.substr(0, room));
  bar_drawn_ = true;
}

void ProgressDisplay::AddProgressLine(const std::vector<std::string>& facts,
                                      bool urgent) {
  const std::string line = absl::StrJoin(facts, "  ");
  const bool due = urgent || absl::Now() - last_line_time_ >= kLineInterval;
  if (!due || line == last_line_) return;
  last_line_ = line;
  last_line_time_ = absl::Now();
  Say(absl::StrCat(FormatTime(absl::ToUnixMillis(last_line_time_)).substr(11),
                   "  ", line));
}

}  // namespace vla

// jobs and status.
#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/progress.h"
#include "cli/selection.h"
#include "common/base/text.h"
#include "common/job/goodput.h"
#include "common/job/job_folder.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

std::string Elapsed(const v1::JobStatus& job) {
  if (job.started_ms() == 0) return "";
  const int64_t end =
      job.ended_ms() > 0 ? job.ended_ms() : absl::ToUnixMillis(absl::Now());
  return FormatSeconds(static_cast<double>(end - job.started_ms()) / 1000);
}

std::string DescribeGoodput(const v1::JobStatus& job) {
  const TimeShares shares(job.time(), absl::ToUnixMillis(absl::Now()));
  const bool unheard = job.job().has_command() && job.step() == 0;
  if (shares.total_seconds <= 0 || unheard) return "";
  std::string text = absl::StrFormat("%.1f%%", 100 * shares.goodput());
  const char* separator = "; the rest: ";
  for (const TimeShare& part : std::span(shares.parts).subspan(1)) {
    if (part.seconds < 0.05) continue;
    absl::StrAppend(&text, std::exchange(separator, ", "),
                    absl::StrReplaceAll(part.name, {{"_", " "}}), " ",
                    FormatSeconds(part.seconds));
  }
  return text;
}

void AddLastStep(const v1::Step& step, Table& table) {
  std::string terms;
  std::string phases;
  for (const auto& [name, value] :
       std::map(step.values().begin(), step.values().end())) {
    if (name == "step_seconds" || name == "samples_per_second") continue;
    if (name.ends_with("_seconds")) {
      absl::StrAppendFormat(&phases, "%s%s %.0f ms", phases.empty() ? "" : ", ",
                            absl::StripSuffix(name, "_seconds"), value * 1000);
    } else {
      absl::StrAppend(&terms, ", ", name, " ", FormatNumber(value));
    }
  }
  const std::string loss = DescribeMetric(step.loss());
  const std::vector<std::vector<std::string>> rows = {
      {loss.empty() ? "Values" : "Loss",
       std::string(absl::StripPrefix(loss + terms, ", "))},
      {"Gradient norm", DescribeMetric(step.grad_norm())},
      {"Learning rate", DescribeMetric(step.lr())},
      {"Last step", phases}};
  for (const std::vector<std::string>& row : rows) {
    if (!row[1].empty()) table.Add(row);
  }
}

}  // namespace

absl::Status JobsCommand(Client& client, const Options& options) {
  Selection chosen;
  if (options.jobs.empty() && options.groups.empty()) {
    VLA_ASSIGN_OR_RETURN(chosen.jobs, ListJobs(client));
  } else {
    VLA_ASSIGN_OR_RETURN(chosen, SelectJobs(client, options));
  }
  const bool grouped = std::ranges::any_of(
      chosen.jobs, [](const auto& job) { return job.job().has_group(); });
  const auto with_group = [&](Table::Row row, const std::string& group) {
    if (grouped) row.insert(row.begin() + 2, group);
    return row;
  };
  Listing listing(options.json,
                  with_group({"ID", "NAME", "OWNER", "STATE", "STEP", "LOSS",
                              "ATTEMPT", "SUBMITTED", "TIME"},
                             "GROUP"),
                  "No jobs. `vlactl submit JOB.yaml` adds one.");
  for (const v1::JobStatus& job : chosen.jobs) {
    Table::Row row = {
        job.id(),
        job.job().name(),
        job.owner(),
        StateName(job.state()),
        Steps(job),
        job.has_last_step() ? DescribeMetric(job.last_step().loss()) : "",
        absl::StrCat(job.attempt()),
        FormatTime(job.submitted_ms()),
        Elapsed(job)};
    listing.Add(job, with_group(std::move(row), job.job().group()));
  }
  listing.Close();
  return absl::OkStatus();
}

absl::Status StatusCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job, client.GetJob(options.job));
  if (options.json) {
    PrintJson(AsJson(job));
    return absl::OkStatus();
  }
  Table table;
  const auto add_if_any = [&](const std::string& label,
                              const std::string& text) {
    if (!text.empty()) table.Add({label, text});
  };
  table.Add({"Job", absl::StrCat(job.id(), " (", job.job().name(), ")")});
  add_if_any("Group", job.job().group());
  table.Add({"State", StateName(job.state()) +
                          (job.stopped_early() ? ", stopped early" : "")});
  table.Add({"Owner", job.owner()});
  add_if_any("Error", job.error());
  add_if_any("Waiting for", job.waiting_for());
  table.Add(
      {"Step", absl::StrFormat("%s, epoch %.2f", Steps(job), job.epoch())});
  if (job.has_last_step()) AddLastStep(job.last_step(), table);
  if (job.seconds_per_step() > 0) {
    table.Add({"Speed", DescribeSpeed(job)});
  }
  if (job.attempt() > 0) table.Add({"Attempt", absl::StrCat(job.attempt())});
  for (const v1::JobStatus::Rank& rank : job.ranks()) {
    table.Add({absl::StrCat("Rank ", rank.rank()),
               absl::StrCat("process ", rank.pid(), " on ", rank.worker())});
  }
  if (job.checkpoint_step() > 0) {
    table.Add({"Checkpoint", absl::StrCat("step ", job.checkpoint_step(),
                                          ", in ", job.checkpoint_dir())});
  }
  if (job.step() > 0)
    table.Add({"TensorBoard", TensorBoardDir(job.checkpoint_dir())});
  if (job.has_best()) table.Add({"Best", DescribeBest(job)});
  for (const v1::Evaluation& evaluation : job.evaluations()) {
    table.Add({"Evaluation",
               absl::StrCat(evaluation.suite(), " at step ", evaluation.step(),
                            ": ", DescribeResult(evaluation))});
  }
  add_if_any("Evaluation", DescribeFailedEvaluations(job));
  table.Add({"Submitted", FormatTime(job.submitted_ms())});
  add_if_any("Time", Elapsed(job));
  add_if_any("Goodput", DescribeGoodput(job));
  if (const std::optional<double> left = SecondsLeft(job)) {
    table.Add({"Time left", FormatSeconds(*left)});
  }
  table.Flush();
  return absl::OkStatus();
}

}  // namespace vla

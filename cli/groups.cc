#include "cli/groups.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/comparison.h"
#include "cli/follow.h"
#include "cli/grid.h"
#include "cli/json.h"
#include "cli/pages.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/web_page.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

using Statuses = std::vector<v1::JobStatus>;

bool IsOver(const v1::JobStatus& job) { return HasEnded(job.state()); }

// Only a job at rest can be removed, so one that is gone has stopped for good.
absl::Status RefreshStatus(Client& client, v1::JobStatus& job) {
  v1::JobRequest request;
  request.set_job(job.id());
  auto now = client.Call(&Client::Stub::GetJob, request, kWatchPatience);
  if (absl::IsNotFound(now.status())) {
    job.set_state(v1::JOB_STATE_FAILED);
    job.set_error("it was removed");
    return absl::OkStatus();
  }
  VLA_ASSIGN_OR_RETURN(job, std::move(now));
  return absl::OkStatus();
}

// Keeps `jobs` up to date until all have ended, and calls `visit` at the start
// and after each round. It polls, as a stream costs the coordinator a thread.
absl::Status AwaitAll(Client& client, Statuses& jobs,
                      absl::FunctionRef<void()> visit) {
  for (visit(); !std::ranges::all_of(jobs, IsOver); visit()) {
    const auto open = std::ssize(jobs) - std::ranges::count_if(jobs, IsOver);
    absl::SleepFor(absl::Milliseconds(200 + 5 * open));
    for (v1::JobStatus& job : jobs) {
      if (!IsOver(job)) VLA_RETURN_IF_ERROR(RefreshStatus(client, job));
    }
  }
  return absl::OkStatus();
}

absl::Status AsOneError(const std::vector<std::string>& lines) {
  return lines.empty() ? absl::OkStatus()
                       : absl::AbortedError(absl::StrJoin(lines, "\n"));
}

// Of those that have ended.
absl::Status OutcomeOfAll(const Statuses& jobs) {
  std::vector<std::string> failures;
  for (const v1::JobStatus& job : jobs | std::views::filter(IsOver)) {
    if (const absl::Status outcome = Outcome(job); !outcome.ok())
      failures.emplace_back(outcome.message());
  }
  return AsOneError(failures);
}

void PrintJsonList(const Statuses& jobs) {
  JsonList list;
  for (const v1::JobStatus& job : jobs) list.Add(AsJson(job));
  list.Close();
  std::cout.flush();
}

void LeaveAllRunningOnInterrupt(const Statuses& jobs) {
  const std::string& group = jobs[0].job().group();
  const bool one_group =
      !group.empty() && std::ranges::all_of(jobs, [&](const auto& job) {
        return job.job().group() == group;
      });
  SayOnInterrupt(one_group
                     ? absl::StrCat("The jobs go on. `vlactl watch ", group,
                                    "` follows them; `vlactl cancel ", group,
                                    "` stops them.")
                     : "The jobs go on.");
}

void ShowGroupProgress(const Statuses& jobs, ProgressDisplay& display) {
  std::map<v1::JobState, int> counts;
  double done = 0;
  for (const v1::JobStatus& job : jobs) {
    ++counts[job.state()];
    if (IsOver(job)) {
      done += 1;
    } else if (job.total_steps() > 0) {
      // Evaluations may follow its last step.
      done += std::min(0.99, static_cast<double>(job.step()) /
                                 static_cast<double>(job.total_steps()));
    }
  }
  done /= static_cast<double>(jobs.size());
  std::vector<std::string> facts = {
      absl::StrCat(static_cast<int>(100 * done), "%")};
  for (const auto& [state, count] : counts)
    facts.push_back(absl::StrCat(count, " ", StateName(state)));
  display.ShowProgress(done, facts);
}

// Says when a job changes its state, and at the end compares them all.
absl::Status ShowUntilAllEnd(Client& client, Statuses& jobs, std::FILE* out) {
  {
    ProgressDisplay display(out);
    std::map<std::string, v1::JobState> said;
    VLA_RETURN_IF_ERROR(AwaitAll(client, jobs, [&] {
      for (const v1::JobStatus& job : jobs) {
        auto& state =
            said.try_emplace(job.id(), v1::JOB_STATE_QUEUED).first->second;
        if (std::exchange(state, job.state()) == job.state()) continue;
        display.Say(absl::StrCat(
            FormatTime(absl::ToUnixMillis(absl::Now())).substr(11), "  ",
            job.id(), "  ", job.job().name(), "  ", StateName(job.state()),
            job.error().empty() ? "" : ": ", job.error()));
      }
      ShowGroupProgress(jobs, display);
    }));
  }
  (out == stdout ? std::cout : std::cerr)
      << '\n'
      << Comparison(jobs, /*all=*/false).Text(TerminalColumns(out));
  return OutcomeOfAll(jobs);
}

// The jobs of a sweep mostly have the same, so each is said once.
absl::Status PrintSweepNotices(Client& client, const Statuses& jobs) {
  std::set<std::string> said;
  for (const v1::JobStatus& job : jobs) {
    VLA_ASSIGN_OR_RETURN(const auto page, client.Call(&Client::Stub::ListEvents,
                                                      RequestFor(job.id())));
    for (const v1::Event& event : page.events()) {
      if (event.kind() == "notice" && said.insert(event.message()).second)
        std::cerr << "Notice: " << Printable(event.message()) << ".\n";
    }
  }
  return absl::OkStatus();
}

// Adds to `jobs`, and prints each id as soon as there is one.
absl::Status SubmitPoints(Client& client, const std::vector<GridPoint>& points,
                          bool json, Statuses& jobs) {
  for (const GridPoint& point : points) {
    v1::SubmitJobRequest check = point.request;
    check.set_check_only(true);
    VLA_RETURN_IF_ERROR(
        WithContext(client.Call(&Client::Stub::SubmitJob, check).status(),
                    "nothing was submitted: " + point.description));
  }
  const std::string remedy = absl::StrCat(
      "`vlactl jobs ", points[0].request.job().group(), "` lists what was.");
  SayOnInterrupt("Not all of the sweep was submitted. " + remedy);
  for (const GridPoint& point : points) {
    auto job = client.Call(&Client::Stub::SubmitJob, point.request);
    if (!job.ok()) {
      return absl::AbortedError(
          absl::StrCat(point.description, ": ", job.status().message(),
                       "\nNot all of the sweep was submitted. ", remedy));
    }
    if (!json) std::cout << job->id() << '\n' << std::flush;
    jobs.push_back(*std::move(job));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SubmitSweep(Client& client, const Options& options,
                         const std::vector<std::string>& overrides) {
  VLA_ASSIGN_OR_RETURN(
      std::vector<GridPoint> points,
      ReadGrid(options.job_file, overrides, options.sweeps,
               options.submission_key.empty() ? RandomHex(16)
                                              : options.submission_key));
  if (client.is_local()) {
    for (GridPoint& point : points) InheritPath(*point.request.mutable_job());
    VLA_RETURN_IF_ERROR(EnsureLocalCluster(client));
  }
  Statuses jobs;
  const absl::Status submitted =
      SubmitPoints(client, points, options.json, jobs);
  if (!jobs.empty()) LeaveAllRunningOnInterrupt(jobs);
  if (!jobs.empty() && options.json) PrintJsonList(jobs);
  VLA_RETURN_IF_ERROR(submitted);

  const std::string& group = points[0].request.job().group();
  std::cerr << "Submitted " << Counted(std::ssize(jobs), "job")
            << " to the group " << group << ". `vlactl compare " << group
            << "` shows the results.\nWeb page: "
            << DescribeWebPage(client, GroupRoute(group)) << '\n';
  VLA_RETURN_IF_ERROR(PrintSweepNotices(client, jobs));
  if (options.watch) return ShowUntilAllEnd(client, jobs, stderr);
  // What remains, the cluster can never run.
  std::erase_if(jobs, [](const v1::JobStatus& job) {
    return job.state() != v1::JOB_STATE_FAILED || job.attempt() > 0;
  });
  return OutcomeOfAll(jobs);
}

absl::Status WaitForAll(Client& client, std::vector<v1::JobStatus> jobs,
                        bool json) {
  LeaveAllRunningOnInterrupt(jobs);
  VLA_RETURN_IF_ERROR(AwaitAll(client, jobs, [] {}));
  if (json) PrintJsonList(jobs);
  return OutcomeOfAll(jobs);
}

absl::Status WatchAll(Client& client, std::vector<v1::JobStatus> jobs,
                      bool json) {
  LeaveAllRunningOnInterrupt(jobs);
  if (!json) return ShowUntilAllEnd(client, jobs, stdout);
  std::map<std::string, std::pair<v1::JobState, int64_t>> printed;
  VLA_RETURN_IF_ERROR(AwaitAll(client, jobs, [&] {
    for (const v1::JobStatus& job : jobs) {
      const std::pair now(job.state(), job.step());
      if (std::exchange(printed[job.id()], now) != now) PrintJson(AsJson(job));
    }
  }));
  return OutcomeOfAll(jobs);
}

absl::Status CancelAll(Client& client, std::vector<v1::JobStatus> jobs,
                       bool json) {
  // Those that wait go first, or they would start in the others' slots.
  std::vector<v1::JobStatus*> order(jobs.size());
  std::ranges::transform(jobs, order.rbegin(), [](auto& job) { return &job; });
  std::ranges::stable_partition(order, [](const v1::JobStatus* job) {
    return job->state() != v1::JOB_STATE_RUNNING;
  });
  std::vector<std::string> refusals;
  std::set<std::string> refused;
  for (v1::JobStatus* job : order) {
    v1::JobRequest request;
    request.set_job(job->id());
    auto stopping = client.Call(&Client::Stub::CancelJob, request);
    if (stopping.ok()) {
      *job = *std::move(stopping);
    } else if (absl::IsPermissionDenied(stopping.status())) {
      if (IsOver(*job)) continue;
      refusals.emplace_back(stopping.status().message());
      refused.insert(job->id());
    } else if (!absl::IsFailedPrecondition(stopping.status()) &&
               !absl::IsNotFound(stopping.status())) {
      return stopping.status();
    }
  }
  std::erase_if(jobs,
                [&](const auto& job) { return refused.contains(job.id()); });
  SayOnInterrupt("The jobs will stop all the same.");
  VLA_RETURN_IF_ERROR(AwaitAll(client, jobs, [] {}));
  if (json) {
    PrintJsonList(jobs);
    return AsOneError(refusals);
  }
  Table table;
  if (!jobs.empty()) table.Add({"ID", "NAME", "STATE", "STEPS SAVED"});
  for (const v1::JobStatus& job : jobs) {
    table.Add({job.id(), job.job().name(), StateName(job.state()),
               absl::StrCat(job.checkpoint_step())});
  }
  table.Flush();
  return AsOneError(refusals);
}

}  // namespace vla

// profile.
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/json.h"
#include "cli/table.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

// The job's status once it has answered the order, or given it up.
absl::StatusOr<v1::JobStatus> AwaitProfile(Client& client, v1::JobStatus job) {
  SayOnInterrupt(absl::StrCat("The trace is still recorded. `vlactl events ",
                              job.id(), "` shows where it goes."));
  const int64_t order = job.profile_order().id();
  v1::JobRequest request;
  request.set_job(job.id());
  while (job.profile().id() < order) {
    absl::SleepFor(absl::Milliseconds(100));
    VLA_ASSIGN_OR_RETURN(
        job, client.Call(&Client::Stub::GetJob, request, kWatchPatience));
  }
  if (job.profile().id() == order) return job;
  return absl::AbortedError(
      absl::StrCat("somebody has had a later trace recorded; `vlactl events ",
                   job.id(), "` lists both"));
}

void PrintOperations(const v1::Profile& profile, bool on_gpu) {
  const auto steps =
      static_cast<double>(profile.last_step() - profile.first_step() + 1);
  Table table;
  bool any = false;
  table.Add({"SHARE", "MS/STEP", "CALLS/STEP",
             on_gpu ? "KERNEL ON THE GPU" : "OPERATION ON THE HOST"});
  for (const v1::Profile::Operation& operation : profile.operations()) {
    if (operation.on_gpu() != on_gpu) continue;
    any = true;
    table.Add({absl::StrFormat("%4.1f%%",
                               100 * operation.seconds() / profile.seconds()),
               FormatNumber(1000 * operation.seconds() / steps),
               FormatNumber(static_cast<double>(operation.calls()) / steps),
               operation.name()});
  }
  if (!any) return;
  std::cout << '\n';
  table.Flush();
}

void PrintProfile(const v1::Profile& profile, int steps_wanted) {
  const int64_t steps = profile.last_step() - profile.first_step() + 1;
  std::cout << absl::StrFormat(
      "Steps %d to %d of rank %d took %s ms each.\n", profile.first_step(),
      profile.last_step(), profile.rank(),
      FormatNumber(1000 * profile.seconds() / static_cast<double>(steps)));
  if (steps < steps_wanted) {
    std::cout << "That is " << steps << " of " << steps_wanted
              << " steps: the job stopped, or the trace reached its limit.\n";
  }
  PrintOperations(profile, /*on_gpu=*/true);
  PrintOperations(profile, /*on_gpu=*/false);
  std::cout << "\nOpen the trace at https://ui.perfetto.dev:\n"
            << Printable(profile.path()) << '\n';
}

}  // namespace

absl::Status ProfileCommand(Client& client, const Options& options) {
  v1::ProfileJobRequest request;
  request.set_job(Printable(options.job));
  request.set_steps(options.steps);
  request.set_rank(options.rank.value_or(0));
  VLA_ASSIGN_OR_RETURN(v1::JobStatus job,
                       client.Call(&Client::Stub::ProfileJob, request));
  if (!options.json) {
    std::cerr << "Recording the next " << Counted(request.steps(), "step")
              << " of " << job.id() << ".\n";
  }
  VLA_ASSIGN_OR_RETURN(job, AwaitProfile(client, job));
  const v1::Profile& profile = job.profile();
  if (!profile.error().empty()) {
    return absl::AbortedError(absl::StrCat("no trace: ", profile.error(),
                                           ". The job's state is now ",
                                           StateName(job.state()), "."));
  }
  if (options.json) {
    PrintJson(AsJson(profile));
  } else {
    PrintProfile(profile, request.steps());
  }
  return absl::OkStatus();
}

}  // namespace vla

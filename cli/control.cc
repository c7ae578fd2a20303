// submit, wait, watch, cancel, pause, resume and rm.
#include <iostream>
#include <string>

#include "absl/time/clock.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/groups.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/selection.h"
#include "cli/web_page.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_file.h"
#include "common/job/job_state.h"
#include "utf8_validity.h"

namespace vla {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(50);

absl::Status Watch(Client& client, const std::string& id, std::FILE* out) {
  LeaveRunningOnInterrupt(id);
  v1::JobStatus job;
  {
    ProgressDisplay display(out);
    VLA_ASSIGN_OR_RETURN(job, Follow(client, id, [&](const auto& update) {
                           display.Show(update);
                         }));
  }
  if (job.state() == v1::JOB_STATE_SUCCEEDED) {
    const auto seconds =
        static_cast<double>(job.ended_ms() - job.started_ms()) / 1000;
    ProgressDisplay closing(out);
    closing.Say(absl::StrCat(id, " succeeded: ", Counted(job.step(), "step"),
                             " in ", FormatSeconds(seconds),
                             job.stopped_early() ? ", stopped early." : "."));
    if (job.has_best()) closing.Say("Best: " + DescribeBest(job));
    if (job.failed_evaluations() > 0)
      closing.Say(DescribeFailedEvaluations(job) + ".");
    if (job.job().has_command()) {
      closing.Say("Folder: " + job.checkpoint_dir());
    } else {
      closing.Say("Checkpoints: " + job.checkpoint_dir());
      closing.Say(absl::StrCat("Next: vlactl export ", id, " --to DIR"));
    }
  }
  return Outcome(job);
}

// What the user should know of a job that was only just submitted.
absl::Status PrintNotices(Client& client, const v1::JobStatus& job) {
  v1::HistoryRequest request;
  request.set_job(job.id());
  VLA_ASSIGN_OR_RETURN(const auto page,
                       client.Call(&Client::Stub::ListEvents, request));
  for (const v1::Event& event : page.events()) {
    if (event.kind() == "notice") {
      std::cerr << "Notice: " << Printable(event.message()) << ".\n";
    }
  }
  if (!job.waiting_for().empty()) {
    std::cerr << "The job is waiting for " << Printable(job.waiting_for())
              << ".\n";
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SubmitCommand(Client& client, const Options& options) {
  std::vector<std::string> overrides = options.overrides;
  if (options.group && !IsIdentifier(*options.group)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--group ", Quoted(*options.group), ": give 1 to ",
                     kMaxIdentifierBytes, " letters, digits, - and _"));
  }
  if (options.group) overrides.push_back("group=" + *options.group);
  if (!options.sweeps.empty()) return SubmitSweep(client, options, overrides);
  v1::SubmitJobRequest request;
  VLA_ASSIGN_OR_RETURN(*request.mutable_job(),
                       ReadJobFile(options.job_file, overrides));
  if (client.is_local()) InheritPath(*request.mutable_job());
  request.set_submission_key(options.submission_key.empty()
                                 ? RandomHex(16)
                                 : Printable(options.submission_key));
  if (client.is_local()) VLA_RETURN_IF_ERROR(EnsureLocalCluster(client));
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job,
                       client.Call(&Client::Stub::SubmitJob, request));
  if (options.watch) LeaveRunningOnInterrupt(job.id());
  if (options.json) {
    PrintJson(AsJson(job));
  } else {
    std::cout << job.id() << '\n' << std::flush;
  }
  // Standard output has the id and nothing else.
  std::cerr << "Web page: " + DescribeWebPage(client, JobsRoute({&job, 1}))
            << '\n';
  if (options.watch) return Watch(client, job.id(), stderr);
  // The cluster can never run it.
  if (job.state() == v1::JOB_STATE_FAILED && job.attempt() == 0)
    return Outcome(job);
  return PrintNotices(client, job);
}

absl::Status WaitCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const Selection chosen, SelectJobs(client, options));
  if (!chosen.single) return WaitForAll(client, chosen.jobs, options.json);
  v1::JobStatus job = chosen.jobs[0];
  LeaveRunningOnInterrupt(job.id());
  VLA_ASSIGN_OR_RETURN(job, Follow(client, job.id(), [](const auto&) {}));
  if (options.json) PrintJson(AsJson(job));
  return Outcome(job);
}

absl::Status WatchCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const Selection chosen, SelectJobs(client, options));
  if (!chosen.single) return WatchAll(client, chosen.jobs, options.json);
  v1::JobStatus job = chosen.jobs[0];
  if (!options.json) return Watch(client, job.id(), stdout);
  LeaveRunningOnInterrupt(job.id());
  VLA_ASSIGN_OR_RETURN(job, Follow(client, job.id(), [](const auto& update) {
                         PrintJson(AsJson(update.status()));
                       }));
  return Outcome(job);
}

absl::Status PauseCommand(Client& client, const Options& options) {
  v1::JobRequest request;
  request.set_job(options.job);
  VLA_ASSIGN_OR_RETURN(v1::JobStatus job,
                       client.Call(&Client::Stub::PauseJob, request));
  SayOnInterrupt("The job will pause all the same.");
  // Somebody may resume it before we have seen it paused.
  for (const int attempt = job.attempt(); job.state() != v1::JOB_STATE_PAUSED &&
                                          !HasEnded(job.state()) &&
                                          job.attempt() == attempt;) {
    absl::SleepFor(kPollInterval);
    VLA_ASSIGN_OR_RETURN(job, client.GetJob(job.id()));
  }
  if (options.json) {
    PrintJson(AsJson(job));
  } else {
    std::cout << job.id() << " is " << StateName(job.state()) << " with "
              << Counted(job.checkpoint_step(), "step")
              << " saved. `vlactl resume " << job.id() << "` goes on.\n";
  }
  return absl::OkStatus();
}

absl::Status ResumeCommand(Client& client, const Options& options) {
  v1::ResumeJobRequest request;
  request.set_job(options.job);
  request.set_working_dir(fs::current_path());
  for (const std::string& assignment : options.overrides) {
    if (!utf8_range::IsStructurallyValid(assignment))
      return absl::InvalidArgumentError("--set " + Quoted(assignment) +
                                        " is not UTF-8 text");
    request.add_overrides(assignment);
  }
  if (client.is_local()) VLA_RETURN_IF_ERROR(EnsureLocalCluster(client));
  VLA_ASSIGN_OR_RETURN(const auto resumed,
                       client.Call(&Client::Stub::ResumeJob, request));
  const v1::JobStatus& job = resumed.status();
  if (options.json) {
    Json json = AsJson(job);
    json["notes"] = std::vector<std::string>(resumed.notes().begin(),
                                             resumed.notes().end());
    PrintJson(json);
  } else {
    std::cout << job.id() << " goes on after "
              << Counted(job.checkpoint_step(), "step") << ".\n";
    for (const std::string& note : resumed.notes())
      std::cout << "  " << Printable(note) << '\n';
    if (!job.waiting_for().empty())
      std::cout << "It is waiting for " << Printable(job.waiting_for())
                << ".\n";
    std::cout.flush();
  }
  return options.watch ? Watch(client, job.id(), stderr) : absl::OkStatus();
}

absl::Status RemoveCommand(Client& client, const Options& options) {
  v1::JobRequest request;
  request.set_job(options.job);
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job,
                       client.Call(&Client::Stub::RemoveJob, request));
  SayOnInterrupt("The job will be removed all the same.");
  absl::StatusOr<v1::JobStatus> left;
  absl::Time ask_again_at = absl::Now() + absl::Seconds(2);
  while ((left = client.GetJob(job.id())).ok()) {
    if (!left->removing())
      return absl::AbortedError(left->error() +
                                ". The job stays until `vlactl rm` succeeds.");
    absl::SleepFor(kPollInterval);
    // Asking again picks another worker, if that one has gone.
    if (absl::Now() < ask_again_at) continue;
    ask_again_at = absl::Now() + absl::Seconds(2);
    request.set_job(job.id());
    if (const absl::Status again =
            client.Call(&Client::Stub::RemoveJob, request).status();
        !absl::IsNotFound(again))
      VLA_RETURN_IF_ERROR(again);
  }
  if (!absl::IsNotFound(left.status())) return left.status();
  if (options.json) {
    PrintJson({{"id", job.id()}, {"path", job.checkpoint_dir()}});
  } else {
    std::cout << "Removed " << job.id() << " and "
              << Printable(job.checkpoint_dir()) << '\n';
  }
  return absl::OkStatus();
}

absl::Status CancelCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const Selection chosen, SelectJobs(client, options));
  if (options.evaluation) {
    if (!chosen.single)
      return absl::InvalidArgumentError("--eval takes one job; give its id");
    Options of_job = options;
    of_job.job = chosen.jobs[0].id();
    return CancelEvaluation(client, of_job);
  }
  if (!chosen.single) return CancelAll(client, chosen.jobs, options.json);
  v1::JobRequest request;
  request.set_job(chosen.jobs[0].id());
  VLA_ASSIGN_OR_RETURN(v1::JobStatus job,
                       client.Call(&Client::Stub::CancelJob, request));
  SayOnInterrupt("The job will stop all the same.");
  VLA_ASSIGN_OR_RETURN(job, Follow(client, job.id(), [](const auto&) {}));
  if (options.json) {
    PrintJson(AsJson(job));
  } else if (job.state() != v1::JOB_STATE_CANCELLED) {
    std::cout << job.id() << " " << StateName(job.state())
              << " before it could stop; evaluations that it had scheduled are "
                 "cancelled.\n";
  } else if (job.checkpoint_step() > 0) {
    std::cout << job.id() << " is cancelled. Its last checkpoint is of step "
              << job.checkpoint_step() << ".\n";
  } else {
    std::cout << job.id() << " is cancelled.\n";
  }
  return absl::OkStatus();
}

}  // namespace vla

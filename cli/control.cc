// submit, wait, watch and cancel.
#include <iostream>
#include <string>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/job_file.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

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
    closing.Say("Checkpoints: " + job.checkpoint_dir());
    closing.Say(absl::StrCat("Next: vlactl export ", id, " --to DIR"));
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
  v1::SubmitJobRequest request;
  VLA_ASSIGN_OR_RETURN(*request.mutable_job(),
                       ReadJobFile(options.job_file, options.overrides));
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
  if (options.watch) return Watch(client, job.id(), stderr);
  // The cluster can never run it.
  if (job.state() == v1::JOB_STATE_FAILED && job.attempt() == 0)
    return Outcome(job);
  return PrintNotices(client, job);
}

absl::Status WaitCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(v1::JobStatus job, client.GetJob(options.job));
  LeaveRunningOnInterrupt(job.id());
  VLA_ASSIGN_OR_RETURN(job, Follow(client, job.id(), [](const auto&) {}));
  if (options.json) PrintJson(AsJson(job));
  return Outcome(job);
}

absl::Status WatchCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(v1::JobStatus job, client.GetJob(options.job));
  if (!options.json) return Watch(client, job.id(), stdout);
  LeaveRunningOnInterrupt(job.id());
  VLA_ASSIGN_OR_RETURN(job, Follow(client, job.id(), [](const auto& update) {
                         PrintJson(AsJson(update.status()));
                       }));
  return Outcome(job);
}

absl::Status CancelCommand(Client& client, const Options& options) {
  if (options.evaluation) return CancelEvaluation(client, options);
  v1::JobRequest request;
  request.set_job(options.job);
  VLA_ASSIGN_OR_RETURN(v1::JobStatus job,
                       client.Call(&Client::Stub::CancelJob, request));
  SayOnInterrupt("The job will stop all the same.");
  VLA_ASSIGN_OR_RETURN(job, Follow(client, job.id(), [](const auto&) {}));
  if (options.json) {
    PrintJson(AsJson(job));
  } else if (job.state() != v1::JOB_STATE_CANCELLED) {
    std::cout << job.id() << " " << StateName(job.state())
              << " before it could stop.\n";
  } else if (job.checkpoint_step() > 0) {
    std::cout << job.id() << " is cancelled. Its last checkpoint is of step "
              << job.checkpoint_step() << ".\n";
  } else {
    std::cout << job.id() << " is cancelled.\n";
  }
  return absl::OkStatus();
}

}  // namespace vla

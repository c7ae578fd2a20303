// submit, wait, watch and cancel.
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <string>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/job_file.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

constexpr absl::Duration kWatchPatience = absl::Minutes(2);

// From now on, Ctrl-C prints `message` and ends this process alone.
void SayOnInterrupt(const std::string& message) {
  static const std::string* text = nullptr;
  text = new std::string("\n" + message + "\n");
  std::signal(SIGINT, [](int signal) {
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, text->data(), text->size());
    _exit(128 + signal);
  });
}

void LeaveRunningOnInterrupt(const std::string& id) {
  SayOnInterrupt(absl::StrCat("The job is still running. `vlactl watch ", id,
                              "` follows it; `vlactl cancel ", id,
                              "` stops it."));
}

// Calls `visit` with every update until the job ends, and returns its status.
absl::StatusOr<v1::JobStatus> Follow(
    Client& client, const std::string& id,
    absl::FunctionRef<void(const v1::JobUpdate&)> visit) {
  v1::HistoryRequest request;
  request.set_job(id);
  v1::JobStatus last;
  bool warned = false;
  VLA_RETURN_IF_ERROR(client.Retry(
      kWatchPatience, [&](Client::Stub& stub, grpc::ClientContext& context) {
        const auto stream = stub.WatchJob(&context, request);
        for (v1::JobUpdate update; stream->Read(&update);) {
          client.Heard();
          warned = false;
          if (!update.events().empty())
            request.set_after(update.events().rbegin()->id());
          last = update.status();
          visit(update);
        }
        grpc::Status status = stream->Finish();
        if (!status.ok() && !std::exchange(warned, true)) {
          std::cerr << "\nLost the coordinator. Waiting up to "
                    << absl::FormatDuration(kWatchPatience)
                    << " for `vlactl up`.\n";
        }
        return status;
      }));
  return last;
}

absl::Status Outcome(const v1::JobStatus& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  if (job.state() == v1::JOB_STATE_CANCELLED) {
    return absl::AbortedError(
        absl::StrCat(job.id(), " was cancelled at step ", job.step()));
  }
  return absl::AbortedError(absl::StrCat(job.id(), " failed: ", job.error()));
}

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
                             " in ", FormatSeconds(seconds), "."));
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

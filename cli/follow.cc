#include "cli/follow.h"

#include <unistd.h>

#include <csignal>
#include <iostream>

namespace vla {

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

}  // namespace vla

#include "cli/checkpoint_choice.h"

#include <iostream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/text.h"

namespace vla {

absl::StatusOr<v1::CheckpointChoice> ParseCheckpointChoice(
    std::string_view text) {
  v1::CheckpointChoice choice;
  if (absl::EqualsIgnoreCase(text, "latest")) {
    choice.set_latest(true);
  } else if (absl::EqualsIgnoreCase(text, "best")) {
    choice.set_best(true);
  } else if (int64_t step = 0; absl::SimpleAtoi(text, &step) && step >= 0) {
    choice.set_step(step);
  } else if (!text.empty()) {
    return absl::InvalidArgumentError(
        "--checkpoint takes latest, best or a step, not " + Quoted(text));
  }
  return choice;
}

absl::Status WithCheckpoint(
    Client& client, const Options& options,
    absl::FunctionRef<absl::Status(const fs::path&)> use) {
  const fs::path folder = options.job;
  if (options.job.find('/') != std::string::npos ||
      Exists(folder / "manifest.json") ||
      Exists(folder / "model.safetensors")) {
    if (Exists(folder) || !client.GetJob(options.job).ok()) {
      if (!options.checkpoint.empty())
        return absl::InvalidArgumentError(
            "--checkpoint goes with a job, not a folder");
      if (Exists(folder) && !Exists(folder / "manifest.json")) {
        return absl::NotFoundError(
            options.job +
            " has no manifest.json. Give a job, one of its step-* folders, or "
            "a folder that `vlactl export` wrote.");
      }
      return use(AbsolutePath(options.job, fs::current_path()));
    }
  }
  v1::HoldCheckpointRequest request;
  request.set_job(options.job);
  VLA_ASSIGN_OR_RETURN(*request.mutable_checkpoint(),
                       ParseCheckpointChoice(options.checkpoint));
  if (const auto job = client.GetJob(options.job);
      job.ok() && options.checkpoint.empty() &&
      job->job().evaluation().has_best() && !job->has_best()) {
    std::cerr << "Warning: no evaluation has chosen a best checkpoint, so this "
                 "is the latest.\n";
  }
  absl::Status used;
  int tries = 0;
  VLA_RETURN_IF_ERROR(client.Retry(
      absl::Seconds(5), [&](Client::Stub& stub, grpc::ClientContext& context) {
        const auto hold = stub.HoldCheckpoint(&context, request);
        v1::Checkpoint checkpoint;
        if (!hold->Read(&checkpoint)) return hold->Finish();
        used = Exists(checkpoint.path())
                   ? use(checkpoint.path())
                   : absl::NotFoundError(
                         checkpoint.path() +
                         " was deleted, or is not visible from this machine; "
                         "choose another --checkpoint");
        context.TryCancel();
        hold->Finish();
        // A hold ends with its coordinator, so take another.
        if (!used.ok() && !Exists(checkpoint.path()) && ++tries < 3) {
          return grpc::Status(grpc::UNAVAILABLE, std::string(used.message()));
        }
        return grpc::Status::OK;
      }));
  return used;
}

}  // namespace vla

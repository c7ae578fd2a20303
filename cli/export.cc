// export.
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace vla {
namespace {

absl::Status ExportFolder(const fs::path& checkpoint, const Options& options) {
  const fs::path to = AbsolutePath(options.to, fs::current_path());
  VLA_ASSIGN_OR_RETURN(
      const Captured rank,
      CaptureOutput({SiblingProgram("vla-rank"), "export", checkpoint, to}));
  const std::vector<std::string> lines =
      absl::StrSplit(rank.output, '\n', absl::SkipEmpty());
  if (rank.status.code() != 0) {
    return absl::AbortedError(
        lines.empty() ? "vla-rank " + rank.status.Describe() : lines.back());
  }
  if (options.json) {
    PrintJson({{"path", to.string()},
               {"checkpoint", checkpoint.string()},
               {"warnings", lines}});
  } else {
    std::cout << "Exported " << Printable(checkpoint.string()) << " to "
              << Printable(to.string()) << '\n'
              << std::flush;
  }
  for (const std::string& line : lines)
    std::cerr << "Warning: " << line << '\n';
  return absl::OkStatus();
}

}  // namespace

absl::Status ExportCommand(Client& client, const Options& options) {
  if (options.job.find('/') != std::string::npos ||
      Exists(fs::path(options.job) / "manifest.json")) {
    if (options.checkpoint_step != 0) {
      return absl::InvalidArgumentError(
          "--checkpoint goes with a job, not a folder");
    }
    if (Exists(options.job) || !client.GetJob(options.job).ok()) {
      return ExportFolder(AbsolutePath(options.job, fs::current_path()),
                          options);
    }
  }
  v1::HoldCheckpointRequest request;
  request.set_job(options.job);
  request.set_step(options.checkpoint_step);
  absl::Status exported;
  int tries = 0;
  VLA_RETURN_IF_ERROR(client.Retry(
      absl::Seconds(5), [&](Client::Stub& stub, grpc::ClientContext& context) {
        // A running job would otherwise delete the folder from under us.
        const auto hold = stub.HoldCheckpoint(&context, request);
        v1::Checkpoint checkpoint;
        if (!hold->Read(&checkpoint)) return hold->Finish();
        exported = ExportFolder(checkpoint.path(), options);
        context.TryCancel();
        hold->Finish();
        // A hold ends with its coordinator, so take another.
        if (!exported.ok() && !Exists(checkpoint.path()) && ++tries < 3) {
          return grpc::Status(grpc::UNAVAILABLE,
                              std::string(exported.message()));
        }
        return grpc::Status::OK;
      }));
  return exported;
}

}  // namespace vla

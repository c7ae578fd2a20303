#include <iostream>
#include <string>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "common/base/text.h"
#include "worker/rank/commands.h"
#include "worker/train/checkpoint.h"

namespace vla {
namespace {

absl::StatusOr<std::vector<std::string>> Export(const fs::path& folder,
                                                const fs::path& to) {
  std::error_code ignored;
  if (Exists(to) &&
      !(fs::is_directory(to, ignored) && fs::is_empty(to, ignored))) {
    return absl::AlreadyExistsError(
        to.string() +
        " exists and is not an empty folder; remove it, or choose "
        "another --to");
  }
  VLA_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                       Checkpoint::Open(folder, Checkpoint::Use::kInference));
  VLA_ASSIGN_OR_RETURN(const auto model, checkpoint.LoadModel(at::kCPU));

  const fs::path draft = absl::StrCat(to.string(), ".", getpid(), ".partial");
  VLA_RETURN_IF_ERROR(MakeFolders(draft));
  const absl::Cleanup remove_draft = [&] { RemoveAll(draft).IgnoreError(); };
  const v1::Manifest& manifest = checkpoint.manifest();
  VLA_ASSIGN_OR_RETURN(
      std::vector<std::string> warnings,
      FamilyOf(manifest.job()).Export(manifest, *model, draft));
  VLA_RETURN_IF_ERROR(PublishFolder(draft, to));
  return warnings;
}

}  // namespace

int ExportCommand(const fs::path& checkpoint, const fs::path& to) {
  absl::StatusOr<std::vector<std::string>> warnings;
  try {
    warnings = Export(checkpoint, to);
  } catch (const std::exception& error) {
    warnings = absl::InternalError(error.what());
  }
  if (!warnings.ok()) {
    std::cout << Printable(warnings.status().message()) << '\n';
    return 1;
  }
  for (const std::string& warning : *warnings)
    std::cout << Printable(warning) << '\n';
  return 0;
}

}  // namespace vla

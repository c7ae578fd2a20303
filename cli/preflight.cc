// init and data preview.
#include <iostream>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/rank_program.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/hub_path.h"
#include "common/job/job_file.h"

namespace vla {
namespace {

void Report(const Options& options, const fs::path& file,
            const std::vector<std::string>& warnings, std::string_view more) {
  for (const std::string& line : warnings)
    std::cerr << "Warning: " << line << '\n';
  if (options.json) {
    PrintJson({{"path", file.string()}, {"warnings", warnings}});
  } else {
    std::cout << "Wrote " << Printable(file.string()) << '\n' << more;
  }
}

}  // namespace

absl::Status InitCommand(Client& /*client*/, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const fs::path root, ResolveDataset(options.data_dir));
  const std::string path =
      IsHubPath(options.data_dir) ? options.data_dir : root.string();
  const fs::path to = AbsolutePath(
      options.to.empty() ? fs::path(path).filename().string() + ".yaml"
                         : options.to,
      fs::current_path());
  VLA_ASSIGN_OR_RETURN(const auto warnings,
                       RunRankProgram({"init", root, path, options.model, to}));
  const std::string file = Printable(fs::proximate(to).string());
  Report(options, to, warnings,
         absl::StrCat("Next: vlactl data preview ", file,
                      "\n      vlactl submit ", file, " --watch\n"));
  return absl::OkStatus();
}

absl::Status PreviewCommand(Client& /*client*/, const Options& options) {
  // Here too, so that a slip has the lines and the exit status of `submit`.
  VLA_RETURN_IF_ERROR(
      ReadJobFile(options.job_file, options.overrides).status());
  const fs::path to = AbsolutePath(
      options.to.empty() ? "preview.png" : options.to, fs::current_path());
  std::vector<std::string> arguments = {"preview", options.job_file,
                                        absl::StrCat(options.step), to};
  arguments.insert(arguments.end(), options.overrides.begin(),
                   options.overrides.end());
  VLA_ASSIGN_OR_RETURN(const auto warnings, RunRankProgram(arguments));
  Report(options, to, warnings, "");
  return absl::OkStatus();
}

}  // namespace vla

// export.
#include <iostream>
#include <string>

#include "cli/checkpoint_choice.h"
#include "cli/json.h"
#include "cli/rank_program.h"
#include "common/base/text.h"

namespace vla {

absl::Status ExportCommand(Client& client, const Options& options) {
  const fs::path to = AbsolutePath(options.to, fs::current_path());
  return WithCheckpoint(
      client, options, [&](const fs::path& checkpoint) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(
            const auto warnings,
            RunRankProgram({"export", checkpoint, options.dataset, to}));
        if (options.json) {
          PrintJson({{"path", to.string()},
                     {"checkpoint", checkpoint.string()},
                     {"warnings", warnings}});
        } else {
          std::cout << "Exported " << Printable(checkpoint.string()) << " to "
                    << Printable(to.string()) << '\n'
                    << std::flush;
        }
        for (const std::string& line : warnings)
          std::cerr << "Warning: " << line << '\n';
        return absl::OkStatus();
      });
}

}  // namespace vla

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
        const auto& size = options.max_shard_bytes;
        VLA_ASSIGN_OR_RETURN(
            const Json report,
            AskRankProgram({"export", checkpoint, to, options.dataset,
                            options.weights, options.type,
                            size ? absl::StrCat(*size) : "", options.format,
                            options.adapter ? "adapter" : ""}));
        if (options.json) {
          PrintJson(report);
        } else {
          std::cout << "Exported " << (options.adapter ? "the adapter of " : "")
                    << (report["weights"] == "ema" ? "the moving average of "
                                                   : "")
                    << Printable(checkpoint.string()) << " to "
                    << Printable(to.string()) << '\n'
                    << std::flush;
        }
        for (const Json& line : report["warnings"])
          std::cerr << "Warning: " << Printable(line.get<std::string>())
                    << '\n';
        return absl::OkStatus();
      });
}

}  // namespace vla
